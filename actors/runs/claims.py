"""Claims on a run's tasks: the host that they must come from, their heartbeats, and their loss."""

import asyncio
import functools
from typing import Any

from batonflow.actors.runs.actor import RunActor, feed_and_answer
from batonflow.actors.runs.registry import RunRegistry
from batonflow.engine.machine import tasks
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import OfferedSlot, OfferTask, Step
from batonflow.schemas.errors import NotFound, Refusal, Unavailable
from batonflow.schemas.events import HostPinned
from batonflow.schemas.messages.files import CheckBorrower
from batonflow.schemas.messages.runs import PinHost
from batonflow.schemas.messages.tasks import Claim, Heartbeat, ResultAndClaim, host_of
from batonflow.schemas.sentences import say
from batonflow.services.messaging import logins
from batonflow.services.messaging.router import ReplyTo


def pin_host(step: Step, message: PinHost) -> str:
    if step.run.host is None:
        step.record(HostPinned(message.host))
    return step.run.host or message.host


def _touches_files(visit: Visit) -> bool:
    return visit.node.task is not None and visit.node.task.touches_files


def check_borrower(step: Step, message: CheckBorrower) -> tuple[str, str]:
    run = step.run
    number = tasks.attempt_number(run, message)
    if number is None or run.visits[message.visit].attempts[number - 1].outcome not in (None, "lost"):
        raise NotFound("the executor does not have this task")
    if run.host != message.host or not _touches_files(run.visits[message.visit]):
        raise NotFound(f"the task has no files on {message.host}")
    return run.spec.tenant, run.facts()["folder"]


def on_claim(registry: RunRegistry, actor: RunActor, claim: Claim, reply: ReplyTo) -> None:
    run = actor.run
    visit = run.open.get(claim.visit)
    if visit and visit.state == "queued" and _is_from_another_queue(registry, claim, run, visit):
        # Its project has moved to another pool, or what was announced was never committed. It is offered afresh.
        actor.step.effects.append(OfferTask(visit.id))
        actor.answer(reply, None)
    elif run.spec.caller and not run.host and visit and visit.state == "queued" and _touches_files(visit):
        ask = PinHost(run.spec.caller.root, host_of(claim.executor))
        registry.context.app.router.send(ask, functools.partial(_root_answered, registry, actor, claim, reply))
    else:
        if actor.silences and tasks.attempt_number(run, claim):
            actor.silences.pop((claim.visit, claim.attempt), None)
        actor.answer(reply, actor.feed(tasks.on_claim, claim))


def _is_from_another_queue(registry: RunRegistry, claim: Claim, run: Run, visit: Visit) -> bool:
    queue = registry.placement.queue_of(run, visit)
    if queue.host not in ("", host_of(claim.executor)) or not logins.may_serve(claim.executor, queue.pool):
        return True
    return claim.pool is not None and (claim.pool, claim.needs) != queue[:2]


def _root_answered(registry: RunRegistry, actor: RunActor, claim: Claim, reply: ReplyTo, host: Any) -> None:
    if isinstance(host, Refusal) or actor.dropped:
        reply(Unavailable(say("the run's host is not known yet")))
    else:
        actor.submit(functools.partial(_claim_on_host, registry, host), claim, reply)


def _claim_on_host(registry: RunRegistry, host: str, actor: RunActor, claim: Claim, reply: ReplyTo) -> None:
    if isinstance(refusal := actor.feed(pin_host, PinHost(actor.run.id, host)), Refusal):
        actor.answer(reply, Unavailable(str(refusal)))
    else:
        on_claim(registry, actor, claim, reply)


def on_result_and_claim(registry: RunRegistry, actor: RunActor, message: ResultAndClaim, reply: ReplyTo) -> None:
    result, run, step = message.report, actor.run, actor.step
    executor, ended = result.executor, run.open.get(result.visit)
    last = ended.attempts[-1] if ended and ended.state == "running" else None
    if last and last.claim == result.claim and last.executor == executor:
        slot = step.offered_slot = OfferedSlot(executor, message.claim)
        refusal = actor.feed(tasks.on_result, result)
        step.offered_slot = None
        actor.answer(reply, refusal or slot.assignment)
        return
    refusal = actor.feed(tasks.on_result, result)
    for visit in () if refusal else run.open.values():  # a repeat, which may only get what the first one got
        claim = Claim(run.id, visit.id, executor, message.claim, len(visit.attempts))
        if visit.state == "running" and tasks.attempt_number(run, claim) == claim.attempt:
            on_claim(registry, actor, claim, reply)
            return
    actor.answer(reply, refusal)


def on_heartbeat(actor: RunActor, heartbeat: Heartbeat, reply: ReplyTo) -> None:
    """It does not wait for the run's turn, or a slow step would cost the run its other tasks."""
    actor.silences.pop((heartbeat.visit, tasks.attempt_number(actor.run, heartbeat) or 0), None)
    if actor.is_paused:  # nothing of the step under way may be told yet
        actor.answer_unchanged(reply, tasks.attempt_number(actor.run, heartbeat) is not None)
    else:
        actor.answer(reply, tasks.should_go_on(actor.run, heartbeat))


async def watch_claims(registry: RunRegistry, remote_timeout_seconds: float) -> None:
    """Silence is counted in ticks, so time that this server spent stalled or cut off does not count."""
    app = registry.context.app
    tick_seconds = min(1, app.settings.claim_timeout / 8)
    while True:
        await asyncio.sleep(tick_seconds)
        if app.router.bus.connected:
            _count_silences(registry, tick_seconds, remote_timeout_seconds)


def _count_silences(registry: RunRegistry, tick_seconds: float, remote_timeout_seconds: float) -> None:
    settings = registry.context.app.settings
    servers = registry.context.app.router.peers.everyone()
    taken_over = {executor: claims for server in servers for executor, claims in server.took_over.items()}
    for actor in list(registry.actors.values()):
        running = [visit for visit in actor.run.open.values() if visit.state == "running"]
        before, actor.silences = actor.silences, {}
        for visit in running:
            key = (visit.id, len(visit.attempts))
            silence = actor.silences[key] = before.get(key, -tick_seconds) + tick_seconds
            attempt = visit.attempts[-1]
            started = taken_over.get(attempt.executor) if _is_script(visit) else None
            is_local = attempt.executor == registry.world.executor or attempt.claim in taken_over.get(
                attempt.executor, ()
            )
            is_local |= started is not None
            if started is not None and attempt.claim not in started and not actor.dropped:
                actor.submit(functools.partial(feed_and_answer, _start_again), (visit, key[1]))
            elif silence >= (settings.claim_timeout if is_local else remote_timeout_seconds) and not actor.dropped:
                actor.silences[key] = 0
                actor.submit(functools.partial(feed_and_answer, _lose), (visit, key[1]))


def _is_script(visit: Visit) -> bool:
    return visit.node.task is not None and visit.node.task.node_type == "script"


def _start_again(step: Step, unstarted: tuple[Visit, int]) -> None:
    visit, attempt = unstarted
    if visit.state == "running" and len(visit.attempts) == attempt:
        tasks.never_started(step, visit)


def _lose(step: Step, silent: tuple[Visit, int]) -> None:
    visit, attempt = silent
    if visit.state == "running" and len(visit.attempts) == attempt:
        tasks.lose(step, visit, f"its executor ({visit.attempts[-1].executor}) went silent")
