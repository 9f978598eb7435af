"""A test that is written from a run repeats that run."""

from tests.support.diagrams import call, chain, each, element, path, script, task

LOGIN = 'echo "token=tok-$RANDOM-abcdef" > "$BATONFLOW_OUTPUT"; echo "code=000001" >> "$BATONFLOW_OUTPUT"'
SECOND_TRY = 'test "$item" = a || test -e tried || { touch tried; exit 3; }; echo "last=$item" > "$BATONFLOW_OUTPUT"'


def test_a_recorded_run_passes_as_a_test_and_holds_no_secret(served):
    query = {"connection": "books", "sql": "select 10.5 as total, 'x' as kind"}
    nodes = [
        script("login", LOGIN, inputs={"secrets": "key"}),
        task("sum", "sql", query, {"total": "${result[0].total}", "again": "${token}"}),
        task("row", "sql", query | {"shape": "row", "set_variables": "true"}),
        script("each", SECOND_TRY, loop=each("${items}", sequential=True), retries=1, retryDelay="PT0.01S"),
        call("child", "child", outputs={"got": "${result.answer}"}),
        script("broken", "exit 7"),
        script("never", "true"),
    ]
    caught = element("boundaryEvent", "caught", "<errorEventDefinition/>", attachedToRef="broken") + path(
        "caught", "end"
    )
    served.write("r/job.bpmn", chain(*nodes, extra=caught))
    served.write("r/child.bpmn", chain(script("answer", 'echo answer=42 > "$BATONFLOW_OUTPUT"'), job="child"))
    served.write(
        "r/job.yaml", "parameters: {key: {type: secret, value: hunter2hunter2}, day: {type: date, value: T-1}}"
    )
    served.write("r/books.db", b"")
    served.write("r/connections.yaml", f"books: {{url: 'sqlite://{served.folder}/r/books.db'}}")
    served.write("r/job.test.yaml", "# Ours\nlogin fails: {stubs: {login: {error: x}}, expect: {status: failed}}")
    served("apply", "r")
    run = served.json("start", "job", "--wait", "-p", 'items=["a","b"]', "-p", "dsn=pg://me:s3cr3t@db/x")
    served("test", "r", "--from-run", run["id"])
    written = (served.folder / "r/job.test.yaml").read_text()
    assert written.startswith("# Ours\n") and "exit_7" in written and "total: 10.5" in written
    assert not any(secret in written for secret in ("hunter2", "s3cr3t", run["variables"]["token"]))
    assert "2 passed" in served("test", "r").stdout
    assert "already has" in served("test", "r", "--from-run", run["id"], exits=2).stderr
