"""Jobs and projects, as users define them."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.conditions import Condition, JobCondition, with_after
from batonflow.schemas.limits import MAX_PRIORITY
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.triggers import MessageTrigger, TimedTrigger, Trigger

Overlap = Literal["allow", "queue", "skip", "replace"]


class Job(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    description: str = ""
    project: Annotated[str | None, Meta(description="Gives addresses and a pool. The default is root")] = None
    parameters: dict[str, Parameter] = {}
    shared_parameters: Annotated[list[str], Meta(description="The shared parameters that it receives")] = []
    triggers: dict[str, Trigger] = {}
    after: Annotated[list[str], Meta(description="The jobs that must succeed first, on each business date")] = []
    conditions: dict[str, Condition] = {}
    overlap: Annotated[Overlap | None, Meta(description="The default is queue with triggers or after, else allow")] = (
        None
    )
    once: Annotated[bool, Meta(description="One live run and one success for each business date")] = False
    resources: Annotated[list[str], Meta(description="Each of its tasks holds these while it runs")] = []
    priority: Annotated[
        int, Meta(ge=-MAX_PRIORITY, le=MAX_PRIORITY, description="Higher goes first for slots and resources")
    ] = 0
    deadline: Annotated[str | None, Meta(description="Alert at this time of day if it has not succeeded")] = None
    timezone: Annotated[
        str | None, Meta(description="An IANA zone. The default is its triggers', else the server's")
    ] = None
    day_starts: Annotated[str | None, Meta(description="Earlier times belong to the previous business date")] = None
    alerts: Annotated[list[str] | None, Meta(description="Alert channels. The default is the tenant's")] = None
    enabled: bool = True

    @property
    def has_inputs(self) -> bool:
        return bool(self.after or self.conditions)

    def may_be_flagged(self, *, is_rerun: bool) -> bool:
        """Whether a run of it can be outdated, or have changed inputs. Any rerun can be overtaken by a message."""
        return is_rerun or self.has_inputs

    @property
    def timed_triggers(self) -> dict[str, TimedTrigger]:
        """Those that say on which dates it runs."""
        return {name: each for name, each in self.triggers.items() if not isinstance(each, MessageTrigger)}

    @property
    def has_message_trigger(self) -> bool:
        return any(isinstance(each, MessageTrigger) for each in self.triggers.values())

    def jobs_in_conditions(self) -> list[str]:
        """Those that its conditions await on its own business date."""
        return [each.job for each in self.conditions.values() if isinstance(each, JobCondition) and each.is_same_date]

    def job_conditions(self) -> dict[str, JobCondition]:
        """All that it awaits of other jobs, by name."""
        conditions = with_after(self.after, self.conditions)
        return {name: each for name, each in conditions.items() if isinstance(each, JobCondition)}


class Project(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    description: str = ""
    parent: Annotated[str | None, Meta(description="Gives whatever this project leaves empty")] = None
    addresses: Annotated[list[str], Meta(description="Base URLs, tried in order while nothing has been sent")] = []
    context_path: str = ""
    pool: Annotated[str | None, Meta(description="The executors that run its jobs' tasks")] = None
    signing_key: Annotated[str | None, Meta(description="Signs HTTP calls. Stored encrypted, never shown")] = None


class Published(msgspec.Struct, frozen=True):
    """The version of a job's flow that new runs use."""

    version: int
    name: str
    digest: str
