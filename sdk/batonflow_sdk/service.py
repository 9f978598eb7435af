"""The two routes that a `bean` node calls."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from decimal import Decimal
from typing import Any, overload

import msgspec
from aiohttp import web

from batonflow_sdk.asgi import Application, wrap
from batonflow_sdk.functions import MARK, Context, Exposed, Function, TaskFailed
from batonflow_sdk.signature import TOLERANCE_SECONDS, is_signed
from batonflow_sdk.web import BatonflowError, encode, request

log = logging.getLogger("batonflow_sdk")

DEFAULT_METHOD = "execute"
_PATHS = {"/api/router/sync": False, "/api/router/async": True}
_LARGEST_BODY = 32 * 2**20  # twice what a run's variables may be


class _Bean(msgspec.Struct, rename="camel"):
    bean_name: str
    method_name: str | None = None


class _Meta(msgspec.Struct, rename="camel"):
    act_id: str
    act_inst_id: str
    proc_inst_id: str
    request_path: str | None = None


class _Call(msgspec.Struct, rename="camel"):
    bean_param: _Bean
    meta_param: _Meta
    biz_param_map: dict[str, Any] | None = None


_decode_call = msgspec.json.Decoder(_Call, float_hook=Decimal).decode


class Tasks:
    """A service's tasks. `signing_key` is its project's; None accepts calls from anyone who can reach the service.

    The outcome of an asynchronous call is offered to Batonflow for `callback_patience` seconds.
    """

    def __init__(self, *, signing_key: str | None, callback_patience: float = 86_400) -> None:
        if signing_key == "":
            raise ValueError("signing_key is empty. Give the project's key, or None to accept unsigned calls")
        self._signing_key = signing_key
        self._callback_patience = callback_patience
        self._beans: dict[str, dict[str, Exposed]] = {}
        self._calls: dict[str, asyncio.Task[dict[str, Any]]] = {}  # kept for as long as a replay would pass

    @overload
    def task(self, function: Function, /) -> Function: ...
    @overload
    def task(self, /, *, bean: str | None = None, method: str = DEFAULT_METHOD) -> Callable[[Function], Function]: ...
    def task(self, function: Any = None, /, *, bean: str | None = None, method: str = DEFAULT_METHOD) -> Any:
        """Expose a function. Its name is the bean's, unless you give another."""

        def expose(function: Function) -> Function:
            self._expose(bean or function.__name__, method, function)
            return function

        return expose(function) if function else expose

    def add(self, bean: str, instance: object) -> None:
        """Expose an object's methods that are marked with @task."""
        marked = inspect.getmembers(type(instance), lambda member: hasattr(member, MARK))
        if not marked:
            raise TypeError(f"{type(instance).__name__} has no method marked with @task")
        for name, _ in marked:
            self._expose(bean, name, getattr(instance, name))

    def _expose(self, bean: str, method: str, function: Callable[..., Any]) -> None:
        if method in self._beans.setdefault(bean, {}):
            raise ValueError(f"{bean}.{method} is exposed twice")
        self._beans[bean][method] = Exposed(function)

    def mount(self, app: web.Application, prefix: str = "") -> None:
        """Add the routes to an aiohttp application. `prefix` is the project's context path."""

        async def handle(call: web.Request) -> web.Response:
            signature = call.headers.get("Batonflow-Signature", "")
            body = await call.clone(client_max_size=_LARGEST_BODY).read()
            status, reply = await self._handle(call.path.removeprefix(prefix), signature, body)
            return web.Response(status=status, body=reply, content_type="application/json")

        app.add_routes([web.post(prefix + path, handle) for path in _PATHS])
        app.on_shutdown.append(lambda _: self.drain())

    def asgi(self, app: Application | None = None, prefix: str = "") -> Application:
        """An ASGI application that serves the routes, and leaves every other request to `app`."""
        return wrap(app, {prefix + path: path for path in _PATHS}, self._handle, self.drain, _LARGEST_BODY)

    async def drain(self, seconds: float = 30) -> None:
        """Give the calls in progress time to finish and call back."""
        if self._calls:
            await asyncio.wait(self._calls.values(), timeout=seconds)

    async def _handle(self, path: str, signature: str, body: bytes) -> tuple[int, bytes]:
        if self._signing_key and not is_signed(self._signing_key, signature, body):
            return 401, encode({"error": "the signature is missing, wrong or old. Check the project's signing_key"})
        try:
            call = _decode_call(body)
        except (msgspec.DecodeError, RecursionError) as error:
            return 400, encode({"error": f"this is not a call from a bean node: {error}"})
        key, calls_back = call.meta_param.act_inst_id, _PATHS[path]
        if key not in self._calls:
            running = self._calls[key] = asyncio.create_task(self._run(call, calls_back))
            running.add_done_callback(
                lambda done: done.get_loop().call_later(2 * TOLERANCE_SECONDS, self._calls.pop, key)
            )
        return 200, b"" if calls_back else encode(await asyncio.shield(self._calls[key]))

    def _find(self, call: _Call) -> Exposed:
        bean, method = call.bean_param.bean_name, call.bean_param.method_name
        methods = self._beans.get(bean, {})
        found = methods.get(method) if method else methods.get(DEFAULT_METHOD) or methods.get(call.meta_param.act_id)
        if found is None:
            raise TaskFailed(f"this service has no task {bean}.{method or DEFAULT_METHOD}")
        return found

    async def _run(self, call: _Call, calls_back: bool) -> dict[str, Any]:
        meta, variables, failure = call.meta_param, {}, None
        try:
            variables = await self._find(call)(
                Context(meta.proc_inst_id, meta.act_id, meta.act_inst_id, call.biz_param_map or {})
            )
        except TaskFailed as error:
            failure = str(error)
        except Exception as error:
            log.exception("task %s failed in run %s", meta.act_id, meta.proc_inst_id)
            failure = f"{type(error).__name__}: {error}"
        if not calls_back:
            return (
                {"success": True, "paramMap": variables}
                if failure is None
                else {"success": False, "logKey": "500", "logText": failure}
            )
        outcome = {"success": failure is None, "variables": variables, "message": failure}
        try:
            await request(
                "POST", f"{meta.request_path}/callbacks/{meta.act_inst_id}", outcome, {}, self._callback_patience
            )
        except BatonflowError as error:
            log.error("the outcome of %s in run %s was not delivered: %s", meta.act_id, meta.proc_inst_id, error)
        return {}
