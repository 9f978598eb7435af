"""Which changes wait. Every change of the catalog passes `review`, so a new kind or route waits by default."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from batonflow.schemas.changes import NodeDecision
from batonflow.schemas.differences import Difference
from batonflow.schemas.errors import Refusal
from batonflow.schemas.jobs import Job
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.sentences import say
from batonflow.schemas.values import encode_json
from batonflow.services.access.records import USER
from batonflow.storage import audit
from batonflow.storage.catalog.catalog import Change, Definitions
from batonflow.storage.catalog.drafts import DRAFT
from batonflow.storage.catalog.kinds import FLOW, JOB, Kind
from batonflow.storage.catalog.tenants import SITE, TENANT, has_four_eyes
from batonflow.storage.databases.database import Batch


class Touched(NamedTuple):
    """One definition in a change. None stands for no definition."""

    kind: Kind[Any]
    tenant: str
    name: str
    before: Any
    after: Any


class MustWait(Refusal):
    """Nothing was changed. Whoever knows the caller stores the change, and answers 202."""

    status = 409

    def __init__(self, tenant: str) -> None:
        super().__init__(say("this change needs the approval of a second person"))
        self.tenant = tenant
        self.touched: list[Touched] = []
        self.batch = Batch()
        self.decisions: list[tuple[NodeDecision, Difference]] = []  # in place of those two, for actions on nodes
        self.jobs: set[str] = set()  # of those nodes


class StillWaits(Exception):
    """The request is recorded, but its change needs a further approval. The answer is 202 again."""

    def __init__(self, change: str) -> None:
        self.change = change


def review(before: Definitions, change: Change) -> None:
    """Raises MustWait if any part of the change must, so that all of it does."""
    ruled = {name for name in before.names(TENANT, SITE) if has_four_eyes(before, name)}
    if not ruled:
        return
    touched = [
        Touched(Kind.named[kind], tenant, name, before.get_if_readable(Kind.named[kind], tenant, name), after)
        for (kind, tenant, name), after in change.bodies.items()
    ]
    for each in touched:
        tenant = next((name for name in _tenants_of(each) if name in ruled), None)
        if tenant and _waits(each, change):
            held = MustWait(tenant)
            held.touched, held.batch = touched, change.batch
            raise held


def _tenants_of(it: Touched) -> Iterator[str]:
    if it.tenant != SITE:
        yield it.tenant
    elif it.kind is TENANT:
        yield it.name
    else:
        yield from (getattr(body, "tenant", DEFAULT_TENANT) for body in (it.before, it.after) if body is not None)


def is_shown(it: Touched) -> bool:
    """It is neither bookkeeping nor left as it was."""
    return it.kind.reviewed and it.kind.audited and not _same(it.before, it.after)


def _same(first: Any, second: Any) -> bool:
    return encode_json(first) == encode_json(second)  # as 1.10 is not 1.1, nor 1 true


def _waits(it: Touched, change: Change) -> bool:
    if not is_shown(it) or _only_stops(it.before, it.after):
        return False
    if it.kind is USER:  # a directory changes its users when they sign in, and from time to time
        intent = audit.current_intent()
        return bool(intent and intent.signed_in)
    if it.kind is JOB and it.before is None and it.after and it.after == Job(project=it.after.project):
        return not change.get(DRAFT, it.tenant, it.name) or bool(change.get(FLOW, it.tenant, it.name))
    return True


def _only_stops(before: Any, after: Any) -> bool:
    """It disables the thing or pauses triggers, and changes nothing else."""
    if before is None or after is None:
        return False
    if not getattr(after, "enabled", True):
        before = replace(before, enabled=False)
    if isinstance(after, Job):
        paused = {name for name, trigger in after.triggers.items() if trigger.paused}
        triggers = {key: replace(each, paused=True) if key in paused else each for key, each in before.triggers.items()}
        before = replace(before, triggers=triggers)
    return _same(before, after)
