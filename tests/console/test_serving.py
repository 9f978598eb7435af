import re

import msgspec
from playwright.async_api import expect

from batonflow.schemas.nodes import NODE_TYPES
from batonflow.services.access.accounts import on_server_start
from batonflow.transport.http.routes import console as routes
from tests.console.canvas import field
from tests.console.editing import button
from tests.support.diagrams import chain, element, script
from tests.support.stacks import embedded_only


async def test_the_printed_link_creates_the_first_admin(console):
    line = await on_server_start(console.stack.server.app, console.stack.url)
    page = await console.open(line.partition("#")[2], role=None)
    await field(page, "User name").fill("first")
    for label in ("Password", "Repeat the password"):
        await page.get_by_label(label, exact=True).fill("a long password")
    await button(page, "Create the admin").click()
    await button(page, "first").click()
    await page.get_by_role("menuitem", name="Log out").click()
    await console.log_in(page, "first", "a wrong one")
    await expect(page.get_by_role("alert")).to_contain_text("wrong")


@embedded_only
async def test_files_are_compressed_cached_and_allow_no_inline_script(built_console, stack):
    async with stack.session.get(stack.url) as page:
        assert "script-src 'self';" in page.headers["Content-Security-Policy"]
        assert page.headers["Cache-Control"] == "no-cache"
        bundle = re.search(r'src="\./(assets/[^"]+\.js)"', await page.text())[1]
    async with stack.session.get(f"{stack.url}/{bundle}") as asset:
        assert (asset.content_type, asset.headers["Content-Encoding"]) == ("text/javascript", "gzip")
        assert "immutable" in asset.headers["Cache-Control"]
    await stack.get("/assets/..%2Findex.html", status=404)


@embedded_only
async def test_a_server_with_no_console_says_how_to_build_it(stack, tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "STATIC", tmp_path)
    assert "make console" in await stack.get("/", status=404)


@embedded_only
async def test_every_node_type_is_described(stack):
    described = {each["type"]: each["inputs"] for each in await stack.get("node-types")}
    assert described.keys() == NODE_TYPES.keys()
    assert (described["sql"]["required"], described["http"]["required"]) == (["connection"], ["url"])


async def events(stack, path):
    headers = {"Authorization": f"Bearer {stack.token}"}
    async with stack.session.get(f"{stack.url}/api/v1/{path}", headers=headers) as response:
        async for line in response.content:
            if line.startswith(b"data: "):
                yield msgspec.json.decode(line[6:])


async def test_changes_and_logs_are_pushed(stack):
    await stack.publish(chain(element("userTask", "approve"), script("say", "echo 你好")))
    run = await stack.start()
    views = events(stack, f"runs/{run['id']}/events")
    assert (await anext(views))["status"] == "running"
    await stack.act(run, "complete", "approve")
    while (view := await anext(views))["status"] != "succeeded":
        pass
    await views.aclose()
    visit = next(each["visit"] for each in view["nodes"] if each["id"] == "say")
    pieces = [piece async for piece in events(stack, f"runs/{run['id']}/logs/events?visit={visit}&follow=false")]
    assert "你好\n" in "".join(piece.get("text", "") for piece in pieces)
    await stack.get(f"runs/{'0' * 24}/events", status=404)
