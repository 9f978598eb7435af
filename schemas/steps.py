"""The steps that a job's YAML may have in place of a diagram. They are read as BPMN, and never stored."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.limits import MAX_LOOP_ITEMS, MAX_RETRIES

LANGUAGES = ("bash", "sh", "cmd", "powershell", "groovy", "python", "perl", "ruby")
"""Each is a step's key, whose value is the script."""


def _as_written(description: str, schema: dict[str, Any]) -> Meta:
    """For a field that keeps its YAML tree, and so its lines."""
    return Meta(description=description, extra={"as_written": True}, extra_json_schema=schema)


STEP_LIST = {"type": "array", "items": {"$ref": "#/$defs/Step"}}
_MAP = {"type": "object"}
_HANDLERS = {"anyOf": [STEP_LIST, {"type": "object", "additionalProperties": STEP_LIST}]}

Steps = Annotated[Any, _as_written("Steps, which run one after another", STEP_LIST)]
Condition = Annotated[str, Meta(description="A condition, such as ${breaks > 0}")]
Key = Annotated[str, Meta(description="Whom the message is for, such as ${order}")]
Duration = Annotated[str, Meta(description="An ISO 8601 duration, such as PT30S or PT1H30M")]


class Step(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    id: Annotated[str, Meta(description="Names the step in runs, commands and tests")] = ""
    name: Annotated[str, Meta(description="Its label in the diagram")] = ""


class Activity(Step, kw_only=True):
    set: Annotated[Any, _as_written("Variables to set when it ends. They can read `result`", _MAP)] = None
    timeout: Annotated[str, Meta(description="After this long, such as PT10M, it ends with the error timeout")] = ""
    catch: Annotated[
        Any, _as_written("Steps to run if it fails, or such steps by error code. The flow then goes on", _HANDLERS)
    ] = None
    catch_as: Annotated[str, Meta(description="A variable for the caught error's code, message and node")] = ""


class Task(Activity, kw_only=True):
    """Gives work to an executor. Its other fields are its node type's inputs."""

    retries: Annotated[
        Annotated[int, Meta(ge=0, le=MAX_RETRIES)] | None, Meta(description="Further attempts after a failure")
    ] = None
    retry_delay: Duration = ""
    retry_backoff: Annotated[str, Meta(description="What each later wait is multiplied by")] = ""
    idempotent: Annotated[bool, Meta(description="Whether it may be repeated when its outcome is lost")] = False
    on_unknown: Annotated[Literal["wait", "fail"] | None, Meta(description="What a lost outcome leads to")] = None
    pool: Annotated[str, Meta(description="The pool of executors that runs it")] = ""
    resources: Annotated[list[str], Meta(description="The resources that it holds while it runs")] = []


class Call(Activity, kw_only=True):
    """Runs another job, and waits for it."""

    call: Annotated[str, Meta(description="The job's name")]
    inputs: Annotated[Any, _as_written("More variables for that job", _MAP)] = msgspec.field(default=None, name="with")


class Approval(Activity, kw_only=True):
    """Waits for a person to approve. To reject is to raise the error `rejected`."""

    approval: Annotated[str, Meta(description="What the person is asked")]
    approvers: Annotated[list[str], Meta(description="The users and groups who may decide")] = []


class Receive(Activity, kw_only=True):
    """Waits for a message, and takes its variables."""

    receive: Annotated[str, Meta(description="The message's name")]
    key: Key = ""


class Send(Step, kw_only=True):
    """Sends a message."""

    send: Annotated[str, Meta(description="The message's name")]
    key: Key = ""
    inputs: Annotated[Any, _as_written("The message's variables", _MAP)] = msgspec.field(default=None, name="with")


class Group(Activity, kw_only=True):
    """Runs steps under one `catch` or `timeout`."""

    steps: Steps


class ForEach(Group, kw_only=True):
    """Runs steps once for each item of a list."""

    for_each: Annotated[Any, _as_written("A list, a variable's name or an expression", {"type": ["array", "string"]})]
    item: Annotated[str, Meta(description="The name of each pass's item")] = msgspec.field(default="item", name="as")
    width: Annotated[int, Meta(ge=1, le=MAX_LOOP_ITEMS, description="How many passes run at once")] = 1
    until: Condition = ""
    collect: Annotated[Any, _as_written("A list to set, and the entry that each pass adds to it", _MAP)] = None


class If(Step, kw_only=True):
    """Runs `then` if the condition holds, and otherwise `else`."""

    condition: Condition = msgspec.field(name="if")
    then: Steps
    otherwise: Steps = msgspec.field(default=None, name="else")


class Parallel(Step, kw_only=True):
    """Runs branches side by side, and waits for them all."""

    parallel: Annotated[
        Any,
        _as_written(
            "Each branch is a step or a list of steps",
            {"type": "array", "items": {"anyOf": [STEP_LIST, STEP_LIST["items"]]}},
        ),
    ]


class Wait(Step, kw_only=True):
    """Waits for a length of time."""

    wait: Duration


class WaitUntil(Step, kw_only=True):
    """Waits for a date and time."""

    wait_until: Annotated[str, Meta(description="Such as ${run.business_date}T17:30")]


class Fail(Step, kw_only=True):
    """Raises an error."""

    fail: Annotated[str, Meta(description="The error's code")]


class Set(Step, kw_only=True):
    """Sets variables."""

    set: Annotated[Any, _as_written("Each can read those before it", _MAP)]


PER_STEP = ("id", "name", "set", "catch", "catch_as")
"""The fields of a task that `step_defaults` cannot give."""

STEP_KINDS: dict[str, type[Step]] = {
    "type": Task,
    "sql": Task,
    **dict.fromkeys(LANGUAGES, Task),
    "call": Call,
    "approval": Approval,
    "receive": Receive,
    "send": Send,
    "if": If,
    "parallel": Parallel,
    "for_each": ForEach,
    "wait": Wait,
    "wait_until": WaitUntil,
    "fail": Fail,
    "steps": Group,
    "set": Set,
}
"""By the key that makes a step one of them. If a step has several of the keys, the first here counts."""
