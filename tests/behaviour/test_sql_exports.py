"""SQL exports, through a whole server."""

import sqlite3

from tests.support.diagrams import chain, task
from tests.support.stacks import embedded_only


@embedded_only
async def test_a_tab_that_is_typed_as_itself_is_the_delimiter(stack, service, tmp_path):
    sqlite3.connect(tmp_path / "books.db").close()
    await stack.put("connections/books", {"url": f"sqlite://{tmp_path}/books.db"})
    export = {"connection": "books", "sql": "select 1 a, 2 b", "file": "r.txt", "delimiter": "\t"}
    await stack.play(
        chain(task("export", "sql", export), task("send", "http", {"url": service.url, "body_file": "r.txt"}))
    )
    assert service.requests[0].body == b"a\tb\r\n1\t2\r\n"
