"""Amounts and instants keep their meaning when they are stored, replayed and passed on."""

from decimal import Decimal

from batonflow.schemas.triggers import Delay
from batonflow.schemas.values import encode_json
from batonflow.storage.tables import delays
from tests.support.diagrams import chain, element, script, task


async def test_an_amount_is_exact_and_has_no_exponent_after_a_restart(stack, service):
    outputs = {"fee": "${round(amount * 0.015, 2)}", "tiny": "${amount * 0.00000000015}", "vast": "${amount * 1e7}"}
    call = {"url": f"{service.url}/${{vast}}?tiny=${{tiny}}", "method": "POST", "body": '{"tiny": ${tiny}}'}
    flow = chain(
        task("work", outputs=outputs | {"day": "${formatDate(at, 'yyyyMMdd')}"}),
        element("userTask", "check"),
        task("send", "http", call),
        script("say", 'printf %s "$fee $tiny $vast $day $stamp"', outputs={"said": "${result.stdout}"}),
    )
    await stack.publish(flow)
    parameters = {"amount": {"type": "decimal", "value": "1001"}, "stamp": {"type": "datetime", "format": "yyyyMMddHH"}}
    await stack.put("jobs/job", {"timezone": "Asia/Shanghai", "parameters": parameters})
    run = await stack.start(variables=dict.fromkeys(("at", "stamp"), "2027-01-03T16:30:00Z"))
    await stack.reaches(run, "check", "waiting")
    await stack.restart(crash=True)
    run = await stack.act(run, "complete", "check", wait=30)

    assert run["variables"]["said"] == "15.02 0.00000015015 10010000000.0 20270104 2027010400"
    (request,) = service.requests
    assert (request.raw_path, request.body) == ("/10010000000.0?tiny=0.00000015015", b'{"tiny":0.00000015015}')


async def test_a_delayed_start_keeps_an_amount_as_a_number(stack):
    variables = {"amount": Decimal("1.10")}
    database = stack.server.app.database
    await delays.add(database, "default", "id", 2**50, Delay("job", "n", variables, "ann", 2**50, 1000, "once", []))
    (due,) = await delays.earliest(database, 1)
    assert encode_json(due.delay.variables) == b'{"amount":1.10}'
