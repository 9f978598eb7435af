"""A mail that reaches only some of its recipients raises an alert."""

import msgspec
import pytest

from tests.support.diagrams import chain, script, task
from tests.support.mail_server import MailServer
from tests.support.stacks import embedded_only, eventually

DESK = [f"desk{number}@example.com" for number in range(5)]


@pytest.fixture
async def mail(stack):
    with MailServer() as server:
        server.most_recipients = 2
        server.refusals[DESK[3]] = "550 No such user"
        await stack.put("connections/mail", msgspec.to_builtins(server.connection()))
        yield server


async def alerts(stack):
    return (await stack.get("alerts"))["items"][::-1]


async def test_a_node_succeeds_and_raises_an_alert(stack, mail):
    run = await stack.play(chain(task("tell", "mail", {"to": ", ".join(DESK)})))
    [alert] = await eventually(lambda: alerts(stack))
    assert run["status"] == "succeeded"
    assert (alert["kind"], alert["run"], alert["node"]) == ("undelivered", run["id"], "tell")
    assert f"1 of its 5 recipients ({DESK[3]}: 550 No such user)" in alert["text"]


@embedded_only
async def test_a_mail_whose_addressee_came_out_empty_raises_an_alert(stack, mail):
    nodes = task("blind", "mail", {"to": "", "bcc": DESK[0]}), task("tell", "mail", {"to": "${client}", "bcc": DESK[0]})
    run = await stack.play(chain(*nodes), {"client": None})
    [alert] = await eventually(lambda: alerts(stack))
    assert (run["status"], alert["node"], len(mail.received)) == ("succeeded", "tell", 2)
    assert "`to` came out empty" in alert["text"]


async def test_an_alert_mail_raises_one_alert_and_no_chain_of_them(stack, mail):
    await stack.put("channels/desk", {"type": "mail", "to": ", ".join(DESK)})
    await stack.play(chain(script("settle", "exit 1")))

    async def all_sent():
        [channel] = (await stack.get("channels"))["items"]
        return len(mail.received) >= 4 and not channel["unsent"]

    await eventually(all_sent)
    failure, undelivered = await alerts(stack)
    assert (failure["kind"], undelivered["kind"]) == ("failure", "undelivered")
    assert DESK[3] in undelivered["text"] and failure["text"] in undelivered["text"]
    assert [letter.recipients for letter in mail.received] == [DESK[:2], [DESK[2], DESK[4]]] * 2


async def test_a_channels_test_names_who_was_refused(stack, mail):
    await stack.put("channels/desk", {"type": "mail", "to": ", ".join(DESK)})
    assert DESK[3] in str(await stack.post("channels/desk/test", status=422))
