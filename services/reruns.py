"""Reruns: new runs, linked to an earlier one, with its business date."""

import contextlib
import functools
import secrets
from typing import Any

import msgspec

from batonflow.engine.approvals import starters_of
from batonflow.engine.forks import may_touch_files
from batonflow.engine.machine.files import plan_rewind
from batonflow.engine.machine.reruns import Rerun, plan_rerun
from batonflow.engine.machine.state import Run
from batonflow.engine.message_inputs import defaulted, kept_inputs
from batonflow.schemas.errors import BadInput, Conflict, NotFound, Refusal, Unavailable
from batonflow.schemas.events import RerunReservation
from batonflow.schemas.files import FileRewind
from batonflow.schemas.limits import MIB
from batonflow.schemas.messages.files import CheckRewind
from batonflow.schemas.messages.runs import WITHDRAWN, StartRun
from batonflow.schemas.references import Unread
from batonflow.schemas.requests import MessageChoice, RerunPreview, RerunQuery, RerunRequest, WaitQuery
from batonflow.schemas.runs import LIVE, RunSummary
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables, decode_json, normalise
from batonflow.services.app import App
from batonflow.services.approvals import check_rerun
from batonflow.services.context import Context
from batonflow.services.corrected_conditions import corrected_conditions, refuse_old_values
from batonflow.services.effects import Effects
from batonflow.services.old_messages import message_choices, refuse_unchosen
from batonflow.services.replaced_runs import refuse_replaced_rerun, replacement_of
from batonflow.services.reservations import take_over
from batonflow.services.runs import ask_to_start, need_run, run_caused_by, seal_secrets
from batonflow.storage import audit
from batonflow.storage.catalog.kinds import FLOW, JOB
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables.admission import runs_for_date, successes
from batonflow.storage.tables.runs import unfinished_children

MOST_KEPT_BYTES = 128 * MIB


async def _plan(ctx: Context, id: str, from_node: str | None, given: Variables | None = None) -> tuple[Run, Rerun]:
    listed = await need_run(ctx, id)
    try:
        loaded = await ctx.app.journals.load_history(id)
    except (StoreDown, Refusal):
        raise
    except Exception as error:
        raise Conflict(say("cannot rerun: its journal cannot be read. Start a new run")) from error
    if not loaded:  # retention has just deleted it
        raise NotFound(say("there is no run {id}", id=id))
    run, journal = loaded
    if _ended_set_aside(listed, run):
        await _check_set_aside(ctx.app, listed, run, from_node)
    elif run.status in LIVE:
        raise Conflict(say("cannot rerun: the run is {status}. Let it end, or terminate it", status=say(run.status)))
    for name in given or ():  # a value that is given unchanged counts as no change
        if type(last := run.variables.get(name)) is Unread:
            run.variables[name] = (await ctx.app.journals.read_values(run, [last], MOST_KEPT_BYTES) or {})[last]
    plan = await ctx.app.journals.in_slices(lambda: plan_rerun(run, journal, from_node, given))
    await _read_kept_values(ctx.app, run, plan)
    return run, plan


def _ended_set_aside(listed: RunSummary, run: Run) -> bool:
    """Only its row then says that it has ended."""
    return listed.status == "terminated" and run.status != "terminated"


async def _check_set_aside(app: App, listed: RunSummary, run: Run, from_node: str | None) -> None:
    if from_node:
        raise Conflict(say("cannot rerun from a node: the run was terminated while it was set aside. Rerun all of it"))
    if listed.rerun_as:
        raise _already_rerun(listed.rerun_as)
    for child in await unfinished_children(app.database, run.id, run.share.tree):
        raise Conflict(say("cannot rerun: its child {child} has yet to end", child=child))


def _already_rerun(rerun_id: str) -> Conflict:
    return Conflict(say("cannot rerun: it was already rerun as {rerun}. Go on with that run", rerun=rerun_id))


async def _read_kept_values(app: App, run: Run, plan: Rerun) -> None:
    wanted: set[Unread] = set()

    def note(value: Any) -> Any:
        if type(value) is Unread:
            wanted.add(value)
        return value

    plan.convert_values(note)
    found = await app.journals.read_values(run, wanted, MOST_KEPT_BYTES)
    if found is None:
        raise Conflict(
            say(
                "cannot rerun from there: the values to keep take more than {most} MiB. Rerun from an earlier node",
                most=MOST_KEPT_BYTES // MIB,
            )
        )
    plan.convert_values(lambda value: found[value] if type(value) is Unread else value)


async def preview_rerun(ctx: Context, id: str, query: RerunQuery) -> RerunPreview:
    """The outside effects that a rerun would make happen again, and the nodes whose results it would keep."""
    earlier, rerun = await _plan(ctx, id, query.from_node)
    await _rewind_for(ctx.app, earlier, rerun.repeated)
    dropped = [each for each in rerun.dropped if not each.can_keep]
    corrections = [each for each in rerun.dropped if each.can_keep]
    effects = await Effects().read(ctx.app, earlier, rerun.repeated if query.from_node else None)
    messages = await _message_choices(ctx, earlier, rerun, effects.origins if query.from_node else None)
    replacement = await replacement_of(ctx.app, ctx.who.tenant, id)
    replaced_by = replacement.later if replacement else None
    corrected = await corrected_conditions(ctx.app, earlier) if query.from_node else []
    return RerunPreview(effects.repeats, rerun.kept_nodes, dropped, corrections, messages, replaced_by, corrected)


async def _message_choices(ctx: Context, earlier: Run, plan: Rerun, origins: set[str] | None) -> list[MessageChoice]:
    kept = {id for entries in plan.kept.values() for entry in entries for id in entry.messages}
    return await message_choices(ctx, {earlier.id: earlier.spec.business_date}, kept, origins)


async def rerun(ctx: Context, id: str, body: RerunRequest, query: WaitQuery) -> msgspec.Raw:
    """Run it again as a new, linked run: all of it, or from one node, keeping the results before that."""
    if body.latest and body.from_node:
        raise BadInput(
            say("a rerun from a node uses the earlier run's version of the flow. Leave out `latest` or `from`")
        )
    earlier, plan = await _plan(ctx, id, body.from_node, normalise(body.variables or {}))
    await check_rerun(ctx, earlier, plan.repeated, body)
    app, start = ctx.app, _start_message(ctx, earlier, plan, body)
    if body.latest and start.holds:
        await _carry_holds(app, earlier, start)
    if is_set_aside := _ended_set_aside(await need_run(ctx, id), earlier):
        start.cause = f"rerun:{id}"  # its journal takes no reservation, so one cause keeps two reruns apart
    audit.note_run(id, earlier.spec, "rerun", body.from_node, body.variables or {})
    # A key whose earlier request was withdrawn has started nothing, so it may be used again.
    while (existing := await run_caused_by(app, start)) and existing.endswith(WITHDRAWN):
        start.cause = f"again:{start.cause}"
    if existing and is_set_aside:
        raise _already_rerun(existing)
    if not existing:
        origins = (await Effects().read(app, earlier, plan.repeated)).origins if body.from_node else None
        start.resends = tuple(sorted(origins or ()))
        if not body.same_messages:
            await refuse_replaced_rerun(app, ctx.who.tenant, id)
            if body.from_node:
                refuse_old_values(await corrected_conditions(app, earlier))
            refuse_unchosen(await _message_choices(ctx, earlier, plan, origins))
        start.rewind, host = await _rewind_for(app, earlier, plan.repeated)
        start.host = host or start.host
        if earlier.status != "succeeded":  # whoever reruns such a run means to get its work done once
            await _refuse_if_date_is_done(ctx, earlier)
            await take_over(app, earlier, RerunReservation(start.job, start.cause))
        if (started := decode_json(bytes(await app.router.ask(start)))["id"]).endswith(WITHDRAWN):
            raise Conflict(say("cannot rerun: another action on the run came first. Look at it again"))
        how = f" from {body.from_node}" if body.from_node else ""
        audit.note(f"run {started}: started{how}" + (", with the same messages" if body.same_messages else ""))
    return await ask_to_start(app, msgspec.structs.replace(start, brief=False, wait=query.wait))


async def _carry_holds(app: App, earlier: Run, start: StartRun) -> None:
    """In another version, an id that was made for a step may be another's. Such a hold gets a name that no node has."""
    was, latest = earlier.spec.version, app.catalog.get(FLOW, start.tenant, start.job)
    if latest is None:
        return
    start.version = latest.version  # or one that is published meanwhile would go unchecked
    if latest.version != was:
        plans = earlier.plan, await app.plans.get(start.tenant, start.job, latest.version)
        made = {id for plan in plans for id in start.holds if id in plan.nodes and not plan.names(id)}
        start.holds = tuple(f"{id}@{was}" if id in made else id for id in start.holds)


async def _refuse_if_date_is_done(ctx: Context, earlier: Run) -> None:
    spec = earlier.spec
    job = ctx.app.catalog.get(JOB, spec.tenant, spec.job)
    if job and job.once and not spec.caller:
        for id in (await successes(ctx.app.database, [((spec.tenant, spec.job), spec.business_date)])).values():
            if not await _repeats_latest_success(ctx.app, earlier):
                raise Conflict(
                    say(
                        "run {id} has already succeeded for {business_date}. To repeat the date, rerun that",
                        id=id,
                        business_date=spec.business_date,
                    )
                )


async def _repeats_latest_success(app: App, earlier: Run) -> bool:
    """Then someone has asked for the date again, as a redo does, and that work is still to be done."""
    spec = earlier.spec
    runs = {run.id: run for run in await runs_for_date(app.database, spec.tenant, [spec.job], spec.business_date)}
    latest = max((run.id for run in runs.values() if run.status == "succeeded" and not run.parent), default=None)
    run = runs.get(earlier.id)
    while run and run.id != latest:
        run = runs.get(run.rerun_of or "")
    return run is not None


async def take_corrections(app: App, start: StartRun, earlier: Run) -> None:
    """For a redo, which starts with them as a whole rerun does."""
    if earlier.actions and (loaded := await app.journals.load_history(earlier.id)):
        plan = await app.journals.in_slices(functools.partial(plan_rerun, *loaded, None))
        await _read_kept_values(app, earlier, plan)
        corrections = {each.name: each.value for each in plan.dropped if each.can_keep}
        start.variables |= corrections
        start.defaulted = defaulted(earlier.spec, but=corrections)
        start.given_at = _times_given(earlier, set(corrections), {}, app.clock.now())


def _start_message(ctx: Context, earlier: Run, plan: Rerun, body: RerunRequest) -> StartRun:
    spec, given = earlier.spec, body.variables or {}
    corrections = {each.name: each.value for each in plan.dropped if each.can_keep and each.name not in given}
    start = StartRun(
        spec.tenant,
        spec.job,
        f"rerun:{earlier.id}:{body.key or secrets.token_hex(16)}",
        plan.variables if body.drop_corrections else plan.variables | corrections,
        spec.business_date,
        started_by=ctx.who.user,
        version=None if body.latest else spec.version,
        host=earlier.host if plan.kept else None,
        rerun_of=earlier.id,
        sealed=spec.sealed,
        brief=True,
        holds=earlier.own_holds,
        kept=plan.kept or None,
        rerun_from=body.from_node,
        reason=body.reason,
        also_started_by=starters_of(spec),
        message_key=spec.message_key,
        date_named=spec.date_named,
        message_work=spec.message_work,
        message_digest=spec.message_digest,
        same_messages=body.same_messages,
        call_path=spec.call_path,
        prompts=spec.prompts,
    )
    chosen = {*given, *(earlier.corrected_names if body.from_node else () if body.drop_corrections else corrections)}
    start.defaulted = defaulted(spec, but=chosen)
    start.given_at = _times_given(earlier, chosen, given, ctx.app.clock.now())
    if body.from_node:
        start.message_inputs = kept_inputs(earlier.message_inputs or spec.message_inputs, chosen)
    seal_secrets(ctx.app, start)
    return start


def _times_given(earlier: Run, chosen: set[str], given: Variables, now: int) -> dict[str, int] | None:
    """A correction that is carried over dates from the earlier run's last action."""
    if not (earlier.message_inputs or earlier.spec.message_inputs):
        return earlier.spec.given_at
    corrected_at = max((act.at for act in earlier.actions.values() if act.action != "rerun"), default=now)
    return (earlier.spec.given_at or {}) | {name: now if name in given else corrected_at for name in chosen} or None


async def _rewind_for(app: App, earlier: Run, repeated: set[int]) -> tuple[FileRewind | None, str | None]:
    """Which files a rerun starts with, and the host that has them.

    If no executor there answers, the rerun waits for one, and its files are checked then.
    """
    owner, folder = earlier, earlier.facts()["folder"]
    if folder != earlier.id:
        loaded = await app.journals.load_history(folder)
        if not loaded:
            raise Conflict(say("cannot rerun: run {folder}, whose files it needs, has been deleted", folder=folder))
        owner = loaded[0]
    rewind = plan_rewind(earlier, owner, repeated)
    if rewind is None:
        return None, None
    peers = app.router.peers.everyone()
    server = next((peer.server for peer in peers if "executor" in peer.roles and peer.host == owner.host), None)
    if server and any(may_touch_files(earlier.visits[visit].node) for visit in repeated):
        with contextlib.suppress(Unavailable):
            if problem := await app.router.ask(CheckRewind(rewind, earlier.spec.tenant), 0, server):
                raise Conflict(say("cannot rerun: {problem}", problem=problem))
    return rewind, owner.host
