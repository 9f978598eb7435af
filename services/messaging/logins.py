"""What an executor may say when its NATS login is confined to its pools.

NATS does not tell who sent a message, but it does limit the subjects of a login. So such an executor ends each subject
with its scope, which names its pools, and begins its own id and its host's name with that scope too. Receivers believe
nothing that it says in another name. Every other server is trusted, and has the empty scope.
"""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from batonflow.schemas.messages import files, oauth, tasks
from batonflow.schemas.messages.base import Message
from batonflow.schemas.messages.servers import Presence

PRESENCE = "batonflow.sys.presence"
_TRUSTED = "~"  # the empty scope, in a subject
_SERVER = re.compile(r"[\w+-]+~[0-9a-f]{12}")


def scope_for(pools: Iterable[str]) -> str:
    return "+".join(sorted(set(pools)))


def within(scope: str, name: str) -> str:
    return f"{scope}~{name}" if scope else name


def scope_of(name: str) -> str:
    """That of a server's id or a host's name."""
    return name.rpartition("~")[0]


def may_serve(executor: str, pool: str) -> bool:
    scope = scope_of(tasks.server_of(executor))
    return not scope or pool in scope.split("+")


def is_server_in(scope: str, server: str) -> bool:
    """Answers are published under this id, so it must also be fit for a subject."""
    return scope_of(server) == scope and _SERVER.fullmatch(server) is not None


def inbox(server: str) -> str:
    """Where a server hears confined executors, or everyone if it is one. The sender's scope follows."""
    return f"batonflow.sys.pools.{scope_of(server) or _TRUSTED}.{server}"


def subject_between(sender: str, receiver: str) -> str:
    if scope_of(sender) or scope_of(receiver):
        return f"{inbox(receiver)}.{scope_of(sender) or _TRUSTED}"
    return f"batonflow.sys.server.{receiver}"


def scope_in(token: str) -> str:
    return "" if token == _TRUSTED else token


def _is_executor_in(scope: str, executor: str) -> bool:
    return scope_of(tasks.host_of(executor)) == scope and is_server_in(scope, tasks.server_of(executor))


def may_send(scope: str, message: Message) -> bool:
    """Only what an executor has to say, and only in its own name."""
    match message:
        case files.NoteFiles() | files.CheckBorrower():
            return scope_of(message.host) == scope
        case files.ReturnFiles():
            return _is_executor_in(scope, message.executor) and is_server_in(scope, message.server)
        case tasks.Claim() | tasks.Heartbeat() | tasks.TaskResult() | tasks.WriteLog() | files.ForHome():
            return _is_executor_in(scope, message.executor)
        case tasks.ResultAndClaim():
            return _is_executor_in(scope, message.report.executor)
        case tasks.FindTasks() | tasks.DeclineTasks() | files.SendPieces():
            return is_server_in(scope, message.server)
    return isinstance(message, files.FindDeleted | oauth.GrantMessage)  # a grant's name comes only with its token


def believed(scope: str, peer: Presence) -> Presence | None:
    """As much of its presence as an executor of those pools can vouch for."""
    if not is_server_in(scope, peer.server) or scope_of(peer.host) != scope:
        return None
    return replace(
        peer,
        roles=["executor"],
        partitions=[],
        partition_count=0,
        public_url=None,
        pools=[pool for pool in peer.pools if pool in scope.split("+")],
        took_over={name: claims for name, claims in peer.took_over.items() if _is_executor_in(scope, name)},
    )
