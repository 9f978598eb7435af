"""Definitions that name what does not exist, or that wait for each other."""

from urllib.parse import unquote

from batonflow.definitions import check_offline, read_folder
from tests.support.diagrams import chain, element, task
from tests.support.stacks import embedded_only

pytestmark = embedded_only


def after(*jobs):
    return {"conditions": {job: {"type": "job", "job": job} for job in jobs}}


async def test_a_cycle_is_refused_however_it_would_be_closed(stack):
    await stack.put("jobs/a", after("b", "c"))
    await stack.put("jobs/b", after("c"))
    refusal = await stack.put("jobs/c", after("a"), status=422)
    assert refusal["problems"][0]["element"] == "conditions.a.job" and "c > a > c" in refusal["detail"]
    assert "c > c" in (await stack.put("jobs/c", after("c"), status=422))["detail"]
    await stack.post("jobs/a/copy", {"name": "c"}, status=422)
    ring = {"x": after("y"), "y": after("z"), "z": after("x")}
    assert "x > y > z > x" in (await stack.post("apply", {"jobs": ring}, status=422))["detail"]
    await stack.post("apply", {"jobs": {"a": {}, "c": after("a")}})


async def test_validating_a_folder_finds_a_cycle_and_a_missing_job(stack, tmp_path):
    folder = tmp_path / "definitions"
    folder.mkdir()
    for job, awaited in (("a", "b"), ("b", "a"), ("c", "absent")):
        (folder / f"{job}.bpmn").write_bytes(chain(job=job))
        (folder / f"{job}.yaml").write_text(f"conditions:\n  up: {{type: job, job: {awaited}}}\n")
    found = [(each.severity, each.cause.rpartition(": ")[2]) for each in check_offline(read_folder(folder))]
    assert found == [("error", "a > b > a"), ("error", "b > a > b"), ("warning", "there is no job named absent")]


async def test_a_missing_job_or_variable_gets_a_warning_on_saving_applying_and_typing(stack):
    await stack.put("connections/books", {"url": "postgresql://127.0.0.1/books"})
    query = "select 1 from t_{{suffix}} where a = :known::int and b = :market and c = ':text' and d = :run.job"
    job = {
        "parameters": {
            "known": {"type": "integer"},
            "total": {"type": "sql", "connection": "books", "value": "select :typo"},
        },
        "triggers": {"t": {"type": "cron", "expression": "0 2 * * *", "variables": {"market": "SH"}}},
        "conditions": {
            "到账": {"type": "job", "job": "absent"},
            "rows": {"type": "sql", "connection": "books", "sql": query},
            "file": {"type": "local_file", "path": "C:\\in\\${dya}\\${total}.csv"},
        },
    }
    headers = {"Authorization": f"Bearer {stack.token}"}
    async with stack.session.put(f"{stack.url}/api/v1/jobs/job", json=job, headers=headers) as reply:
        saved = [unquote(each) for each in reply.headers.getall("Batonflow-Warning")]
    applied = (await stack.post("apply", {"jobs": {"job": job}}))["warnings"]
    assert saved == [f"{each['element']}: {each['cause']}" for each in applied]
    assert [each.partition(" named ")[2].partition(",")[0] for each in saved] == ["absent", "suffix", "dya", "typo"]
    typed = await stack.post("preview/condition", {"job": "job", "condition": job["conditions"]["file"]})
    assert typed["warnings"] == [applied[2]["cause"]]


async def test_publishing_warns_of_a_missing_connection_or_called_job(stack):
    calls = [element("callActivity", id, calledElement=job) for id, job in (("a", "absent"), ("b", "${job}"))]
    flow = chain(task("load", "sql", {"connection": "books", "sql": "select 1"}), *calls)
    causes = [each["cause"] for each in (await stack.publish(flow))["warnings"]]
    assert causes == ["there is no connection named books", "there is no job named absent"]
    assert len((await stack.post("apply", {"flows": {"job": flow, "absent": chain(job="absent")}}))["warnings"]) == 1
