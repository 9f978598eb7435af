"""Keeps other projects' jobs out of sentences that were written for everyone."""

import re
from typing import TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from batonflow.schemas.alerts import Alert
from batonflow.schemas.errors import Problem
from batonflow.schemas.sentences import Sentence, say, wording_of
from batonflow.services.access.rights import everywhere, on_job
from batonflow.services.context import Context
from batonflow.storage.catalog.kinds import DELETION, JOB

Text = TypeVar("Text", bound=str | None)
_WORD = re.compile(r"[\w-]+")
_HIDDEN = say("the cause lies in a job that you may not see")


def names_hidden_job(ctx: Context, text: str | None) -> bool:
    """A word that only happens to be such a name costs some detail."""
    if not text or everywhere(ctx.who, "viewer"):
        return False
    catalog, tenant = ctx.app.catalog, ctx.who.tenant
    return any(
        (catalog.get_if_readable(JOB, tenant, word) or catalog.get(DELETION, tenant, word))
        and not on_job(ctx, "viewer", word)
        for word in set(_WORD.findall(text))
    )


def discreet(ctx: Context, text: Text) -> Text | str:
    """The cause of something, unless it names a job that the caller may not see."""
    return _HIDDEN if names_hidden_job(ctx, text) else text


def discreet_problem(ctx: Context, problem: Problem) -> Problem:
    """A cycle of jobs that wait for each other may lead through another project."""
    cycle = wording_of(problem.cause).values.get("cycle") if isinstance(problem.cause, Sentence) else None
    if cycle and names_hidden_job(ctx, str(cycle)):
        return replace(problem, cause=say("the jobs would wait for each other in a cycle"), wording=UNSET)
    return problem


def discreet_alert(ctx: Context, alert: Alert) -> Alert:
    """An early warning tells of the job that is holding things up, and links to its run."""
    if alert.kind == "late" and names_hidden_job(ctx, alert.text):
        return replace(alert, text=_HIDDEN, run=None, node=None, wording=UNSET)
    return alert
