"""Callers other than the first admin: browsers with a session, and users with a token."""

from urllib.parse import quote

from tests.support.stacks import Api

PASSWORD = "correct horse 电池"


class Caller(Api):
    """Shares the stack's connections, and sends only the given headers."""

    def __init__(self, stack, headers=None, url=None):
        self.url, self.session, self.headers = url or stack.url, stack.session, headers or {}
        self.last = None

    async def call(self, method, path, body=None, status=200, headers=None, **query):
        url = self.url + (path if path.startswith("/") else f"/api/v1/{path}")
        content = {"data": body} if isinstance(body, bytes) else {"json": body}
        sent = {name: value for name, value in (self.headers | (headers or {})).items() if value is not None}
        async with self.session.request(method, url, headers=sent, params=query, **content) as self.last:
            text = await self.last.text()
            reply = await self.last.json(content_type=None) if "json" in self.last.content_type else text
        assert status in (None, self.last.status), f"{method} {path}: {self.last.status} {text[:2000]}"
        return reply if status else (self.last.status, reply)

    async def enter(self, path, body, **options):
        """Keep the session that the call opens, as a browser would."""
        reply = await self.post(path, body, **options)
        self.headers = {"Cookie": self.last.headers["Set-Cookie"].partition(";")[0], "Batonflow-CSRF": "1"}
        return reply

    def at(self, server):
        return Caller(self, self.headers, server.url)


def bearer(stack, token):
    return Caller(stack, {"Authorization": f"Bearer {token}"})


def within(tenant):
    return {"Batonflow-Tenant": quote(tenant)}


async def logged_in(stack, name, password=PASSWORD):
    browser = Caller(stack)
    await browser.enter("login", {"name": name, "password": password})
    return browser


async def new_user(stack, name, role, tenant="default"):
    await stack.put(f"tenants/{tenant}", {})
    await stack.put(f"users/{name}", {"password": PASSWORD, "role": role}, headers=within(tenant))
    return await logged_in(stack, name)


async def granted(stack, name, *grants, role=None):
    """A user with these grants, each written as role:project."""
    listed = [dict(zip(("role", "project"), each.split(":"), strict=True)) for each in grants]
    await stack.put(f"users/{name}", {"password": PASSWORD, "role": role, "grants": listed})
    return await logged_in(stack, name)


async def with_token(maker, **fields):
    return bearer(maker, (await maker.post("tokens", {"name": "test", **fields}))["token"])


async def etag_of(caller, path):
    """The header that makes a save depend on what is there now."""
    await caller.get(path)
    return {"If-Match": caller.last.headers["ETag"]}
