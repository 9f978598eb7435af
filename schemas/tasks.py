"""What an executor is given for one attempt, and what it hands back."""

from typing import Any, Literal, NamedTuple

import msgspec

from batonflow.schemas.connections import Connection
from batonflow.schemas.files import FileAccess
from batonflow.schemas.values import Variables

Outcome = Literal["succeeded", "failed", "accepted", "lost", "cancelled"]
"""`accepted`: an asynchronous call went out. `lost`: the work may or may not have happened."""

ROLLED_BACK = "rolled_back"
"""The code of a `cancelled` attempt that has left no trace."""

WHOLE_RESULT = "*"
"""Among the fields that a flow reads, it stands for `result` itself."""


class Queue(NamedTuple):
    """Tasks that the same executors can run."""

    pool: str
    needs: str = ""
    host: str = ""


class Share(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """On whose account a task waits for a slot or a resource."""

    tenant: str
    tree: str  # the id of the run at the top of its calls
    priority: int


class Holdings(msgspec.Struct, array_like=True):
    """Who holds how many of an executor's slots."""

    slots: int
    tenants: dict[str, int] = {}  # in the order in which they last took one
    trees: dict[str, int] = {}
    among_tenants: bool = False  # there is more than one tenant


class TaskAssignment(msgspec.Struct, array_like=True, gc=False):
    """Leave to start one attempt, once. It holds secrets, so it is never stored or queued."""

    run_id: str
    visit: int
    attempt: int
    claim: str
    node_id: str
    node_type: str
    inputs: Any  # the node type's struct; a map if it crossed the wire
    key: str  # the Idempotency-Key
    run: dict[str, Any]  # what expressions see as `run`
    timeout_ms: int | None = None
    variables: Variables | None = None
    declared: list[str] | None = None  # the names that the job's author gave to parameters and outputs
    secrets: dict[str, str] | None = None  # those that the node names
    masked: list[str] | None = None  # texts to hide in logs and errors
    connection: Connection | None = None
    addresses: list[str] | None = None  # the project's, each with its context path and no trailing slash
    snippet: str | None = None
    callback_token: str | None = None
    callback_base: str | None = None  # the public URL of the API
    signing_key: str | None = None
    # The secrets that the node names. Not a connection's password: data that happens to hold it must stay whole.
    masked_in_results: list[str] | None = None
    result_reads: tuple[str, ...] = (WHOLE_RESULT,)  # a flaw in any other field does not fail the task
    files: FileAccess | None = None  # if it touches files
    declared_as_text: list[str] | None = None  # parameters for which a script's `600519` is not a number
    connections: dict[str, Connection] | None = None  # those that a script borrows, by name
    source: Connection | None = None  # the one that a load reads from
