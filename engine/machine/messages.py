"""Messages: a visit's subscriptions, what it does with a message that is delivered, and publishing one."""

import contextlib
from collections.abc import Callable
from typing import get_args

from batonflow.engine.machine.approvals import note_approvals
from batonflow.engine.machine.backlog import put_off_for_older
from batonflow.engine.machine.catching import is_listening, occur
from batonflow.engine.machine.corrections import reads
from batonflow.engine.machine.message_places import place_of
from batonflow.engine.machine.names import names_at
from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.tokens import finish
from batonflow.engine.message_fields import message_key, message_variables
from batonflow.engine.plan import Kind, MessageSpec, Node, Scope
from batonflow.schemas import events
from batonflow.schemas.errors import BadInput, TooLarge, Unavailable
from batonflow.schemas.messages.correlation import DeliverMessage, PublishMessage, Subscribe, Unsubscribe
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables, encode_json

_AboutAVisit = (
    events.Left | events.Failed | events.StateChanged | events.StopBegun | events.StopWithdrawn | events.ScopeCut
)
_ABOUT_A_VISIT = frozenset(get_args(_AboutAVisit))  # a look-up by type is many times quicker than isinstance
_ABOUT_MANY = frozenset({events.StatusChanged, events.EndBegun, events.ScopeInterrupted})


def _key(message: MessageSpec, names: Scope) -> str:
    if message.key is None:
        return ""
    if not (key := message_key(message.key(names))):
        raise BadInput(say("the key of the message {name} is empty", name=message.name))
    return key


def subscribe(step: Step, visit: Visit, event: Node, *, only_new: bool = False) -> None:
    """Raises BadInput if there is no key. With `only_new`, a rerun is not given the earlier run's messages."""
    assert event.message
    key = _key(event.message, names_at(step.run, visit))
    if earlier := visit.subscriptions.get(event.id):
        _close(step, earlier)
    _open(step, visit, event, key, only_new)


def _open(step: Step, visit: Visit, event: Node, key: str, only_new: bool) -> None:
    run, spec = step.run, step.run.spec
    assert event.message
    number, only_new = run.subscription_count + 1, only_new or event.id in visit.heard
    name = event.message.name
    has_backlog = bool(name and (event is not visit.node or visit.timers))  # nothing can overtake a plain wait
    step.record(events.Subscribed(number, visit.id, event.id, key, only_new, has_backlog))
    if name:
        place = place_of(run, visit, event)
        request = Subscribe(spec.tenant, name, key, run.id, number, spec.job, spec.business_date, event.id, place)
        request.repeats, request.rerun_of = not event.interrupting, None if only_new else spec.rerun_of
        request.root = spec.caller.root if spec.caller else None
        request.has_backlog = has_backlog
        step.outbox.append(request)


def _close(step: Step, subscription: events.Subscribed) -> None:
    run, spec, number = step.run, step.run.spec, subscription.number
    if number in run.subscriptions:
        step.record(events.Unsubscribed(number))
        if (message := run.plan.nodes[subscription.node].message) and message.name:
            key = subscription.key
            step.outbox.append(
                Unsubscribe(spec.tenant, message.name, key, run.id, number, spec.job, spec.business_date)
            )


def review_subscriptions(step: Step, first_event: int) -> None:
    """After the step's events from this one on, keep a subscription open only while its visit could take a message.

    So one that comes for a failed run is kept for whoever goes on with the work, be it that run or a rerun.
    """
    run, visits, concerns_all = step.run, {}, False
    corrected: set[str] = set()
    for event in step.events[first_event:]:
        if type(event) in _ABOUT_A_VISIT:
            visit = run.find(event.visit)  # type: ignore[attr-defined]
            if visit.subscriptions:
                visits[visit.id] = visit
        elif type(event) in _ABOUT_MANY:
            concerns_all = True
        elif type(event) is events.Assigned and event.change in ("corrected", "inherited"):
            corrected.update(event.values)
    if concerns_all or corrected:
        visits |= {0: run.root, **run.open}
    for visit in visits.values():
        for node in [run.plan.nodes[id] for id in visit.subscriptions] if visit.subscriptions else ():
            if corrected and visit.ended_at is None:
                _correct_key(step, visit, node, corrected)
            subscription = visit.subscriptions[node.id]
            if not is_listening(run, visit, node):
                _close(step, subscription)
            elif subscription.number not in run.subscriptions and not _is_about_to_subscribe(visit):
                _open(step, visit, node, subscription.key, subscription.only_new)


def _is_about_to_subscribe(visit: Visit) -> bool:
    return visit.state == "ready" and not visit.has_listened


def _correct_key(step: Step, visit: Visit, event: Node, corrected: set[str]) -> None:
    """A run whose order number a person has corrected must not take the other order's message."""
    message, subscription = event.message, visit.subscriptions[event.id]
    if message and message.key and corrected & reads(step.run, visit, message.key):
        with contextlib.suppress(BadInput):  # the values give no key, so it goes on with the one that it shows
            if _key(message, names_at(step.run, visit)) != subscription.key:
                subscribe(step, visit, event, only_new=subscription.only_new)


def on_deliver(step: Step, delivery: DeliverMessage) -> bool | Unavailable:
    """Return whether the subscription takes the message, or took it before."""
    run = step.run
    if (delivery.number, delivery.message) in run.messages_taken:
        return True
    subscription = run.subscriptions.get(delivery.number)
    if subscription is None:
        return False
    visit, event = run.find(subscription.visit), run.plan.nodes[subscription.node]
    if delivery.message in (run.spec.caller.kept_messages if run.spec.caller else run.kept_messages):
        # A rerun is given a node's messages from the first, and the earlier rounds of a cycle may be kept.
        step.record(events.MessageTaken(delivery.number, visit.id, event.id, delivery.message, is_kept=True))
        if event.interrupting:
            _open(step, visit, event, subscription.key, subscription.only_new)
        return True
    if event.kind is Kind.CAUGHT and put_off_for_older(step, visit, delivery):
        return Unavailable(say("an earlier message is still on its way"))
    # The message is not this run's to refuse, so a secret's name among its variables is only left out.
    variables = {name: value for name, value in delivery.variables.items() if name not in run.spec.secrets}
    step.record(events.MessageTaken(delivery.number, visit.id, event.id, delivery.message))
    step.value_bytes += len(encode_json(variables))
    note_approvals(step, delivery)
    occur(step, visit, event, variables)
    return True


def plan_signal(step: Step, event: Node, visit_id: int | None, variables: Variables) -> Callable[[], None] | None:
    """A person stands in for the event's message. There is no plan if no visit listens for it."""
    listening = (each for each in step.run.subscriptions.values() if each.node == event.id)
    subscription = next((each for each in listening if visit_id in (None, each.visit)), None)
    if subscription is None:
        return None

    def change() -> None:
        step.record(events.MessageTaken(subscription.number, subscription.visit, event.id))
        occur(step, step.run.find(subscription.visit), event, variables)

    return change


def send(step: Step, visit: Visit) -> None:
    """The message is stored in the commit that ends the visit, so it is sent exactly once."""
    run, message = step.run, visit.node.message
    assert message
    names = names_at(run, visit)
    key = _key(message, names)
    try:
        variables = message_variables({name: evaluate(names) for name, evaluate in message.variables})
    except TooLarge as error:
        raise BadInput(error.args[0]) from None
    step.value_bytes += len(encode_json(variables))
    id, sender = f"{run.id}:{visit.id}", f"run:{run.id}"
    sent = PublishMessage(run.spec.tenant, message.name, key, id, variables, sender=sender, id_owner=sender)
    sent.sender_date, sent.sender_root, sent.prompts = run.spec.business_date, run.share.tree, run.prompts()
    sent.sender_node, sent.in_rerun = visit.node.id, run.spec.in_rerun
    step.outbox.append(sent)
    finish(step, visit)
