"""The bean node: one envelope out, one result back. Services may map the envelope strictly, so it has no spare key."""

from typing import Any

import msgspec

from batonflow.connectors.base import OutcomeLost, Task, TaskFailed
from batonflow.connectors.excerpt import excerpt
from batonflow.connectors.http import callback_base, signature
from batonflow.connectors.replies import HttpResponse
from batonflow.connectors.web import WebConnector, locate, shown
from batonflow.engine.expressions.faults import nearest
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.bean import BeanInputs, TaskResult
from batonflow.schemas.values import Variables, decode_json, encode_json

_FIELDS = [field.encode_name for field in msgspec.structs.fields(TaskResult)]


class BeanConnector(WebConnector):
    """Calls a method of the project's service."""

    async def run(self, task: Task[BeanInputs]) -> Variables | None:
        inputs, assignment = task.inputs, task.assignment
        if not assignment.addresses:
            raise TaskFailed("the job's project has no address. Give it the service's", "bad_input")
        # With its slash a path cannot be taken for a URL, so the variables go to the project's service alone.
        urls = locate("/" + (inputs.path or f"api/router/{inputs.mode}").removeprefix("/"), assignment.addresses)
        body = encode_json(_envelope(task))
        headers = {"Content-Type": "application/json", "Accept": "application/json", "Idempotency-Key": assignment.key}
        if assignment.signing_key:
            headers["Batonflow-Signature"] = await signature(assignment.signing_key, body)

        reply = await self.client.send(task, inputs.http_method, urls, headers, body)

        if not reply.ok:
            raise _failure(task, reply, "", f"http_{reply.status}")
        if inputs.awaits_callback():
            return None
        result = _result(task, reply)
        if result.failed:
            message = excerpt(result.message, assignment.masked) or "the called service reported a failure"
            raise TaskFailed(message, "bean_failed")
        if result.message:
            await task.log(result.message + "\n")
        task.outputs = result.param_map
        return result.param_map or {}


def _envelope(task: Task[BeanInputs]) -> dict[str, Any]:
    inputs, assignment = task.inputs, task.assignment
    variables = (assignment.variables or {}) | (assignment.secrets or {})
    meta = {
        "requestPath": callback_base(task) if inputs.awaits_callback() else assignment.callback_base,
        "executionId": assignment.run_id,
        "actInstId": assignment.callback_token or assignment.key,
        "parentActInstId": assignment.run_id,
        "procInstId": assignment.run_id,
        "jobName": None,
        "actId": assignment.node_id,
        "actName": inputs.label or None,
    }
    if inputs.path:
        return {"metaParam": meta, "bizParam": variables}
    bean = {"beanName": inputs.bean or assignment.run["job"], "methodName": inputs.method or None}
    return {"beanParam": bean, "metaParam": meta, "bizParamMap": variables}


def _result(task: Task[BeanInputs], reply: HttpResponse) -> TaskResult:
    try:
        fields = decode_json(reply.text(task.inputs.encoding).strip() or "{}")
        if isinstance(fields, dict):
            fields = _known(fields, others_ok=task.inputs.other_fields_ok or "success" in fields)
        return msgspec.convert(fields, TaskResult, strict=False)
    except (BadInput, msgspec.ValidationError) as error:
        # The work may well have been done, and this code keeps it from being done again.
        raise _failure(task, reply, f", but not with a task's result ({error})", "bad_output") from None


def _known(fields: dict[str, Any], *, others_ok: bool) -> dict[str, Any]:
    """Left unread, {"Success": false} and {"status": "failed"} would count as successes."""
    for name in fields:
        if name in _FIELDS:
            continue
        if (meant := nearest(name, _FIELDS, 0.8)) and meant not in fields:
            raise BadInput(f"it has the field `{name}`, where `{meant}` belongs")
        if not others_ok:
            raise BadInput(f"it has the unknown field `{name[:100]}`, and no `success`")
    return {name: fields[name] for name in _FIELDS if name in fields}


def _failure(task: Task[BeanInputs], reply: HttpResponse, why: str, code: str) -> TaskFailed | OutcomeLost:
    message = f"{task.inputs.http_method} {shown(reply.url)} answered {reply.status}{why}"
    body = reply.quoted(task.assignment.masked, task.inputs.encoding)
    return reply.failure(f"{message}: {body}" if body else message, code)
