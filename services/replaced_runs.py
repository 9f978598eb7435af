"""Keeps a run from doing work that the run of a later message with its key may have done, or that is called off."""

from collections.abc import Mapping, Sequence

from batonflow.engine.machine.actions import REVIVING
from batonflow.schemas.days import ReplacedRun
from batonflow.schemas.errors import Conflict
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.sentences import say
from batonflow.services.app import App
from batonflow.services.void_messages import Void, void_runs
from batonflow.storage.tables.replaced_runs import Replacement, replacements
from batonflow.storage.tables.runs import read_row, statuses_of

_MOST_LISTED = 100


async def replacement_of(app: App, tenant: str, run_id: str) -> Replacement | None:
    return (await replacements(app.database, tenant, [run_id])).get(run_id)


async def _void_of(app: App, tenant: str, run_id: str, *, only_failed: bool = False) -> Void | None:
    run = await read_row(app.database, run_id)
    if not run or run["tenant"] != tenant:
        return None
    if only_failed and "failed" not in (await statuses_of(app.database, [run_id, run["root"] or run_id])).values():
        return None
    return (await void_runs(app, [run_id])).get(run_id)


def _superseded(action: str, void: Void) -> Conflict:
    return Conflict(
        say(
            "cannot {action}: message {message}, which started it, is superseded by run {later}, so the work could be "
            "done twice. To act on the old message, give `--same-messages` (`same_messages` in the API)",
            action=say(action),
            message=void.message,
            later=max(each.id for each in void.repeats),
        )
    )


async def refuse_if_replaced(app: App, act: Act) -> None:
    """A later message with its key may have been sent to make a failed run good."""
    if act.action not in REVIVING or act.same_messages or not app.message_uses.has_triggers(act.tenant):
        return
    if (void := await _void_of(app, act.tenant, act.run_id, only_failed=True)) and void.repeats:
        raise _superseded(act.action, void)
    found = await replacement_of(app, act.tenant, act.run_id)
    if not (found and found.has_failed):
        return
    if found.is_same_date:
        raise Conflict(
            say(
                "cannot {action}: a later message with the same key has started run {later}, so the work could be "
                "done twice. If that message replaces this one, terminate this run. If both messages are to act, give "
                "`--same-messages` (`same_messages` in the API)",
                action=say(act.action),
                later=found.later,
            )
        )
    raise Conflict(
        say(
            "cannot {action}: a later message with the same key has started run {later} for another business "
            "date, so the work could be done twice. If it is the same work, terminate this run and mark its date done. "
            "If both messages are to act, give `--same-messages` (`same_messages` in the API)",
            action=say(act.action),
            later=found.later,
        )
    )


async def refuse_replaced_rerun(app: App, tenant: str, run_id: str) -> None:
    if app.message_uses.has_triggers(tenant) and (void := await _void_of(app, tenant, run_id)):
        if void.repeats:
            raise _superseded("rerun", void)
        raise Conflict(
            say(
                "cannot rerun: message {message}, which started it, is discarded or comes from one that is. To act on "
                "it all the same, give `--same-messages` (`same_messages` in the API)",
                message=void.message,
            )
        )
    if found := await replacement_of(app, tenant, run_id):
        raise Conflict(
            say(
                "cannot rerun: a later message with the same key has started run {later}. If that message replaces "
                "this one, go on with that run, and terminate this one if it has failed. To act on the old message, "
                "give `--same-messages` (`same_messages` in the API)",
                later=found.later,
            )
        )


async def replaced_in_redo(app: App, tenant: str, repeated: Sequence[str]) -> list[ReplacedRun]:
    """Those of the same date are the planner's `instalments`."""
    found = await replacements(app.database, tenant, repeated)
    return [ReplacedRun(id, each.later) for id, each in sorted(found.items()) if not each.is_same_date][:_MOST_LISTED]


def refuse_replaced_redo(replaced: list[ReplacedRun]) -> None:
    if replaced:
        raise Conflict(
            say(
                "cannot redo: it would repeat run {run}, and a later message with the same key has started run {later} "
                "for another business date. A dry run lists all such runs. To act on the old messages, give "
                "`--same-messages` (`same_messages` in the API)",
                run=replaced[0].run,
                later=replaced[0].later,
            )
        )


def listed_instalments(instalments: Mapping[str, str]) -> list[ReplacedRun]:
    return [ReplacedRun(*each) for each in sorted(instalments.items())[:_MOST_LISTED]]


def refuse_unchosen_instalments(instalments: list[ReplacedRun]) -> None:
    if instalments:
        raise Conflict(
            say(
                "cannot redo: runs {run} and {later} come from messages with the same key and different variables. A "
                "dry run lists all such runs. To repeat both, give `--same-messages`. To repeat only the later, give "
                "`--latest-messages` (`same_messages` and `latest_messages` in the API)",
                run=instalments[0].run,
                later=instalments[0].later,
            )
        )
