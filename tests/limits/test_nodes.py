"""Limits on what nodes take and give. Those that take long to reach are lowered."""

import pytest
from msgspec import to_builtins

from batonflow.connectors.base import TaskFailed
from batonflow.connectors.file_patterns import find_local
from batonflow.connectors.mail.addresses import read_mailboxes
from tests.limits.page import stated
from tests.support.diagrams import chain, script, task
from tests.support.mail_server import MailServer
from tests.support.stacks import embedded_only
from tests.support.transfers import write_tree

RESULT = stated("Result: HTTP reply, SQL rows or script output file")


async def check_edge(stack, node, most, cause):
    """`node(size)` succeeds at `most`, and fails at one more."""
    within, past = [await stack.play(chain(node(size))) for size in (most, most + 1)]
    assert within["status"] == "succeeded", within["error"]
    assert past["status"] == "failed" and cause in past["error"]


@embedded_only
async def test_http_reply(stack, service):
    def node(size):
        service.answer(text="x" * size)
        return task("a", "http", {"url": service.url})

    await check_edge(stack, node, RESULT, "16 MiB")


@embedded_only
async def test_script_output_file(stack):
    await check_edge(stack, lambda n: script("a", f"printf '%-{n}s' '{{}}' > \"$BATONFLOW_OUTPUT\""), RESULT, "16 MiB")


@embedded_only
async def test_sql_rows_and_sheets(stack, monkeypatch):
    def query(sql, **inputs):
        return task("a", "sql", {"connection": "books", "sql": sql, **inputs})

    def text(length, **inputs):
        return query(f"select printf('%.{length}c', 'x') as a", **inputs)

    def rows(count):
        numbers = f"with recursive t(n) as (select 2 union all select n + 1 from t where n < {count}) select n from t"
        return query(numbers, file="a.xlsx")

    await stack.put("connections/books", {"url": f"sqlite://{stack.folder}/books.db?mode=rwc"})
    await check_edge(stack, lambda n: text(n - len('[{"a":""}]')), RESULT, "16 MiB")
    await check_edge(stack, lambda n: text(n, file="a.xlsx"), stated("Cell of an xlsx export"), "32,767")
    monkeypatch.setattr("batonflow.connectors.sql.xlsx_file.MAX_ROWS", 10)
    await check_edge(stack, rows, 10, "at most 10 rows")


@embedded_only
@pytest.mark.parametrize("extra", [0, 1])
async def test_stdout_and_log(stack, monkeypatch, extra):
    most = stated("A script's `stdout` in its result")
    outputs = {"kept": "${result.stdout.length()}", "cut": "${result.stdout_truncated}"}
    run = await stack.play(chain(script("a", f"printf '%0{most + extra}d' 0", outputs=outputs)))
    assert run["variables"] == {"kept": most, "cut": bool(extra)}

    monkeypatch.setattr("batonflow.actors.executor.logs.MAX_LOG_BYTES", 1000)
    run = await stack.play(chain(script("a", f"printf '%0{999 + extra}d\\n' 0")))
    assert (run["status"], "the log is cut" in await stack.get(f"runs/{run['id']}/logs")) == ("succeeded", bool(extra))


@embedded_only
async def test_error_text(stack):
    async def error_naming(length):
        sql = f"select {'x' * (length - 1)}z"
        run = await stack.play(chain(task("a", "sql", {"connection": "books", "sql": sql})))
        return run["error"].partition("line 1): ")[2]

    await stack.put("connections/books", {"url": f"sqlite://{stack.folder}/books.db?mode=rwc"})
    most = stated("Error text of an attempt")
    room = most - len(await error_naming(1)) + 1
    whole, cut = await error_naming(room), await error_naming(room + 1)
    assert len(whole) == len(cut) == most and whole.endswith("z") and cut.endswith("x")


@embedded_only
async def test_environment(stack):
    most, in_all = stated("A value in a script's environment"), stated("Variables in a script's environment")
    await check_edge(stack, lambda n: script("a", "true", inputs={"env": f'{{"A": "{"x" * n}"}}'}), most, "100,000")

    count = chain(script("a", "echo n=$(env | grep -c '^v[0-9]*=') > \"$BATONFLOW_OUTPUT\""))
    for sizes, exported in [([most - 20, most + 1], 1), ([in_all // 10 - 20] * 10, 10), ([in_all // 10] * 10, 9)]:
        run = await stack.play(count, {f"v{number}": "x" * size for number, size in enumerate(sizes)})
        assert int(run["variables"]["n"]) == exported


@embedded_only
async def test_mail(stack, monkeypatch, tmp_path):
    def attach(size):
        (tmp_path / "a.bin").write_bytes(bytes(size))
        return task("a", "mail", {"to": "a@example.com", "attachments": tmp_path / "a.bin"})

    def entitle(length):
        return task("a", "mail", {"to": "a@example.com", "subject": "x" * length})

    monkeypatch.setattr("batonflow.connectors.mail.message.MAX_ATTACHMENT_BYTES", 1000)
    with MailServer() as server:
        await stack.put("connections/mail", to_builtins(server.connection()))
        await check_edge(stack, attach, 1000, "1,001 bytes")
        await check_edge(stack, entitle, stated("Mail subject"), "10,000")
    assert len(server.received) == 2


def test_addresses():
    addresses = [f"a{number}@example.com" for number in range(stated("Addresses in `to`, `cc` or `bcc`"))]
    assert len(read_mailboxes(addresses, "to")) == len(addresses)
    with pytest.raises(TaskFailed, match="10,000"):
        read_mailboxes([*addresses, "b@example.com"], "to")


@pytest.mark.parametrize(
    ("one_more", "cause"), [("b", "more than 2 files"), ("d/" * (stated("Depth of folders") + 1) + "b", "32 folders")]
)
def test_files_and_folders(tmp_path, monkeypatch, one_more, cause):
    monkeypatch.setattr("batonflow.connectors.file_patterns.MAX_FILES", 2)
    write_tree(tmp_path, {"z": b"", "d/" * stated("Depth of folders") + "a": b""})
    assert len(find_local(str(tmp_path))) == 2
    write_tree(tmp_path, {one_more: b""})
    with pytest.raises(TaskFailed, match=cause):
        find_local(str(tmp_path))
