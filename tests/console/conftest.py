"""The built console, served by a real server, in the system's Chromium."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from batonflow.transport.http.routes.console import STATIC
from tests.support.programs import require
from tests.support.proxy import Nginx
from tests.support.web import Service

SOURCE = Path(__file__).parents[2] / "console"
PASSWORD = "a long password"
PATIENCE_MS = 20_000
# No page lives long enough to repay the optimising compilers.
CHROMIUM_OPTIONS = ["--disable-gpu", "--js-flags=--max-opt=1"]

expect.set_options(timeout=PATIENCE_MS)

# Two servers on PostgreSQL and NATS behind nginx. It is slower to start, so only chosen tests use it.
behind_proxy = pytest.mark.parametrize("console", ["proxied"], indirect=True)
also_behind_proxy = pytest.mark.parametrize("console", ["embedded", "proxied"], indirect=True)


@pytest.fixture(scope="session")
def built_console():
    """Builds it again if a source file is newer."""
    npm, page = require("npm"), STATIC / "index.html"
    with open(SOURCE / "package.json") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        sources = [*(SOURCE / "src").rglob("*"), *SOURCE.parent.glob("schemas/sentences/*.json")]
        newest = max(path.stat().st_mtime for path in sources if path.name != "schema.d.ts")
        if not (SOURCE / "node_modules").exists():
            subprocess.run([npm, "ci", "--include=dev"], cwd=SOURCE, check=True)
        if not page.exists() or page.stat().st_mtime < newest:
            subprocess.run([npm, "run", "--silent", "build"], cwd=SOURCE, check=True)


class Console:
    """`stack` is the server and its API client. Each open() is another person's browser."""

    def __init__(self, stack, browser, proxy=None):
        self.stack, self.browser, self.proxy = stack, browser, proxy
        self.url = proxy.url if proxy else stack.url
        self.faults = []

    async def open(self, path="/", role="admin", user=None, language="en", theme="light", width=1440):
        """A page at `path`, logged in as a user named after the role. With `role=None`, not logged in."""
        context = await self.browser.new_context(
            viewport={"width": width, "height": 860},
            has_touch=width < 700,
            locale=language,
            color_scheme=theme,
            reduced_motion="reduce",
            ignore_https_errors=True,  # the tests have an authority of their own
            timezone_id="Asia/Shanghai",
        )
        context.set_default_timeout(PATIENCE_MS)
        if role:
            account = {"name": await self.add_user(user or role, role), "password": PASSWORD}
            assert (await context.request.post(f"{self.url}/api/v1/login", data=account)).ok
        page = await context.new_page()
        page.on("pageerror", lambda error: self.faults.append(error.stack or error.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        await self.go(page, path)
        return page

    async def add_user(self, name, role):
        if name not in [user["name"] for user in (await self.stack.get("users"))["items"]]:
            await self.stack.put(f"users/{name}", {"password": PASSWORD, "role": role})
        return name

    async def go(self, page, path):
        await page.goto(f"{self.url}/#{path}")

    async def log_in(self, page, name, password=PASSWORD):
        await page.get_by_label("User name").fill(name)
        await page.get_by_label("Password", exact=True).fill(password)
        await page.keyboard.press("Enter")

    async def photograph(self, page, name):
        """Saves a screenshot if SCREENSHOTS names a folder."""
        if folder := os.environ.get("SCREENSHOTS"):
            await page.screenshot(path=Path(folder, f"{name}.png"), animations="disabled")


def pytest_itemcollected(item):
    """The browser outlasts a test, and works only on the event loop that started it."""
    if "console" in item.fixturenames:
        item.add_marker(pytest.mark.asyncio(loop_scope="session"), append=False)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    """Shared by every test in this process. Each page has a context of its own, with its own cookies and cache."""
    chromium = shutil.which("chromium-headless-shell") or require("chromium")  # the first is lighter
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_OPTIONS) as browser,
    ):
        yield browser


@pytest_asyncio.fixture(loop_scope="session")
async def service():
    async with Service() as service:
        yield service


@pytest_asyncio.fixture(loop_scope="session")
async def console(built_console, browser, new_stack, request):
    """The test fails if a page throws an exception or breaks the Content-Security-Policy."""
    is_proxied = getattr(request, "param", None) == "proxied"
    stack = new_stack(is_proxied)
    async with contextlib.AsyncExitStack() as started:
        started.push_async_callback(stack.close)
        proxy = started.enter_context(Nginx()) if is_proxied else None
        if proxy:
            await stack.restart(listen=proxy.backends[0], public_url=proxy.url)
            await stack.add_server(listen=proxy.backends[1], public_url=proxy.url)
        else:
            await stack.restart()
        opened = Console(stack, browser, proxy)
        yield opened
        for context in browser.contexts:
            await context.close()
        assert not proxy or proxy.backends_used() == set(proxy.backends)
    assert opened.faults == []
