"""Attemper's markup written as Python, and a stand-in for a service that uses its Java SDK."""

import asyncio
import json
from xml.sax.saxutils import escape, quoteattr

import aiohttp
from aiohttp import web

from tests.support import diagrams
from tests.support.web import Service

META_KEYS = {"requestPath", "executionId", "actInstId", "parentActInstId", "procInstId", "jobName", "actId", "actName"}


class FreeMarker(str):
    pass


def _extensions(fields, properties=None):
    def content(text):
        template = f'<camunda:script scriptFormat="freemarker">{escape(text)}</camunda:script>'
        return template if isinstance(text, FreeMarker) else escape(text)

    inputs = "".join(
        f'<camunda:inputParameter name="{k}">{content(v)}</camunda:inputParameter>' for k, v in fields.items()
    )
    listed = "".join(f'<camunda:property name="{k}" value={quoteattr(v)}/>' for k, v in (properties or {}).items())
    inner = f"<camunda:inputOutput>{inputs}</camunda:inputOutput><camunda:properties>{listed}</camunda:properties>"
    return f"<extensionElements>{inner}</extensionElements>"


def node(id, delegate, properties=None, **fields):
    selector = {"camunda:delegateExpression": f"${{{delegate}}}"}
    return diagrams.element("serviceTask", id, _extensions(fields, properties), **selector)


def script(id, source, language="shell", **fields):
    body = f"<script>{escape(source)}</script>"
    return diagrams.element("scriptTask", id, _extensions(fields), body, scriptFormat=language)


def chain(*nodes, job="job"):
    camunda = b'xmlns:camunda="http://camunda.org/schema/1.0/bpmn"'
    return diagrams.chain(*nodes, job=job).replace(b'xmlns:baton="urn:batonflow:bpmn"', camunda)


def parameters(**values):
    """Typed as the importer types them, unless a value is a whole parameter."""
    types = {str: "string", int: "integer", list: "list", dict: "map"}
    return {
        name: value if isinstance(value, dict) and "type" in value else {"type": types[type(value)], "value": value}
        for name, value in values.items()
    }


def secret(value):
    return {"type": "secret", "value": value}


class JavaService(Service):
    """Maps bodies as a strict Jackson mapper does: an unknown key is a 400. `results` is by node id."""

    def __init__(self):
        super().__init__()
        self.handler = self._route
        self.calls, self.results = [], {}
        self.async_paths = {"/api/router/async", "/orders/archive"}
        self.signals = "after"  # or "before" the call returns, or "never"
        self._pending = set()

    async def _route(self, request):
        body = json.loads(await request.read())
        is_bean = request.path.startswith("/api/router/")
        meta = body["metaParam"]
        if (
            body.keys() != ({"beanParam", "metaParam", "bizParamMap"} if is_bean else {"metaParam", "bizParam"})
            or (is_bean and (body["beanParam"].keys() != {"beanName", "methodName"} or request.method != "POST"))
            or meta.keys() != META_KEYS
            or not all(isinstance(value, str | None) for value in meta.values())
            or request.content_type != "application/json"
            or request.query
        ):
            return web.Response(status=400, text="unrecognised field")
        self.calls.append({"method": request.method, "path": request.path, **body})
        result = self.results.get(meta["actId"])
        if request.path not in self.async_paths:
            return web.json_response(result) if result else web.Response()
        if self.signals == "before":
            await self.signal(meta, result)
        elif self.signals == "after":
            self._pending.add(asyncio.create_task(self._signal_twice(meta, result)))
        return web.Response()

    async def _signal_twice(self, meta, result):
        await asyncio.sleep(0.05)
        for _ in range(2):
            await self.signal(meta, result)

    async def signal(self, meta, result=None, url=None):
        body = {"baseExecutionParam": meta, "taskResult": result}
        url = f"{url or meta['requestPath']}/api/signal"
        async with aiohttp.request("POST", url, json=body, headers={"token": ""}) as reply:
            envelope = await reply.json()
        assert (reply.status, envelope["code"], envelope.keys()) == (
            200,
            200,
            {"code", "msg", "handleTime", "duration"},
        )

    def call_of(self, node_id):
        [call] = [call for call in self.calls if call["metaParam"]["actId"] == node_id]
        return call

    async def __aexit__(self, *error):
        await asyncio.gather(*self._pending)
        await super().__aexit__(*error)
