"""For generated flows and message orders, the journal gives the live state, and no run gets stuck."""

import itertools
import random

import pytest
from msgspec.structs import astuple

from batonflow.engine.bpmn import read_plan
from batonflow.engine.machine import actions, backlog, calls, messages, tasks
from batonflow.engine.machine.catching import is_listening
from batonflow.engine.machine.drive import advance, create
from batonflow.engine.machine.journal import APPLY, replay
from batonflow.engine.machine.lifecycle import STATES, offered_actions
from batonflow.engine.machine.reruns import plan_rerun
from batonflow.engine.machine.state import Attempt, LoopState, Visit
from batonflow.engine.plan import Node
from batonflow.schemas.errors import Conflict, Refusal
from batonflow.schemas.events import Claimed, StateChanged, decode_events
from batonflow.schemas.messages.correlation import DeliverMessage, NoteBacklogDelivered
from batonflow.schemas.messages.runs import Act, Callback, ChildChanged
from batonflow.schemas.messages.tasks import Claim, TaskResult
from batonflow.schemas.runs import FINAL, LIVE, Failure, RunSpec
from batonflow.schemas.tasks import TaskAssignment
from batonflow.schemas.values import encode_json
from tests.engine.world import World
from tests.support.diagrams import diagram, each, element, on_message, path, task, timer, with_messages

RUN_ID = "0" * 24
ACTIONS = ["complete", "complete", "fire", "retry", "skip", "hold", "release", "signal", "resume", "set_variables"]
CAUGHT = [
    (timer("PT2M"), "true"),
    (timer("R2/PT1M", "timeCycle"), "false"),
    ("<errorEventDefinition/>", "true"),
    (on_message("m"), "true"),
    (on_message("m"), "false"),
]


class Flows:
    """Nested blocks, each with one way in and one way out."""

    def __init__(self, rng):
        self.rng, self.ids = rng, (f"n{number}" for number in itertools.count())

    def scope(self, depth, definition="", **attributes):
        start, end = next(self.ids), next(self.ids)
        first, last, xml = self.block(depth)
        xml += "".join(self.handler(depth - 1) for _ in range(self.rng.choice([0, 0, 1, 2]) if depth else 0))
        ends = element("startEvent", start, definition, **attributes) + element("endEvent", end)
        return ends + xml + path(start, first) + path(last, end)

    def handler(self, depth):
        definition, interrupts = self.rng.choice(CAUGHT)
        inside = self.scope(min(depth, 1), definition, isInterrupting=interrupts)
        return element("subProcess", next(self.ids), inside, triggeredByEvent="true")

    def race(self, id, depth):
        merge = next(self.ids)
        xml = element("eventBasedGateway", id) + element("exclusiveGateway", merge)
        for definition in (on_message("m"), self.rng.choice([on_message("m"), timer("PT2M")])):
            event, (first, last, inside) = next(self.ids), self.block(depth - 1)
            xml += element("intermediateCatchEvent", event, definition) + inside
            xml += path(id, event, first) + path(last, merge)
        return id, merge, xml

    def block(self, depth):
        rng, id = self.rng, next(self.ids)
        kind = rng.choice(["activity", "timer"] + ["chain", "split", "split", "sub", "exit", "race"] * depth)
        if kind == "chain":
            (first, a, one), (b, last, two) = self.block(depth - 1), self.block(depth - 1)
            return first, last, one + two + path(a, b)
        if kind == "timer":
            return id, id, element("intermediateCatchEvent", id, timer("PT1M"))
        if kind == "race":
            return self.race(id, depth)
        if kind == "split":
            return self.split(id, depth)
        if kind == "exit":
            end, definition = (
                next(self.ids),
                rng.choice(["terminateEventDefinition", 'errorEventDefinition errorRef="e"']),
            )
            ending = element("endEvent", end, f"<{definition}/>") + path(id, end, when="${n % 3 == 0}")
            return id, f"{id}x", element("task", id) + ending + element("task", f"{id}x") + path(id, f"{id}x")
        loop = rng.choice(["", "", each("${items}", sequential=rng.random() < 0.5, width=2, collectInto="all")])
        loop = '<standardLoopCharacteristics loopMaximum="2"/>' if rng.random() < 0.1 else loop
        xml = element("subProcess", id, loop, self.scope(depth - 1)) if kind == "sub" else self.activity(id, loop)
        return id, id, xml + "".join(self.boundary(id) for _ in range(rng.choice([0, 0, 1, 2])))

    def activity(self, id, loop):
        outputs = {"n": self.rng.choice(["${n + 1}", "${n + 1}", "${n + maybe}"])}
        return self.rng.choice(
            [
                task(id, outputs=outputs, loop=loop, retries=1),
                task(id, "http", {"url": "http://localhost/", "mode": "async"}, outputs, loop),
                element("userTask", id, loop),
                element(self.rng.choice(["receiveTask", "sendTask"]), id, loop, messageRef="m_m"),
                element("callActivity", id, loop, calledElement="child"),
            ]
        )

    def boundary(self, host):
        id, after = next(self.ids), next(self.ids)
        definition, interrupts = self.rng.choice(CAUGHT)
        event = element("boundaryEvent", id, definition, attachedToRef=host, cancelActivity=interrupts)
        return event + task(after) + path(id, after)

    def split(self, id, depth):
        tags = ["parallelGateway", "inclusiveGateway", "exclusiveGateway"]
        tag, join = self.rng.choice(tags), next(self.ids)
        xml = element(tag, id) + element(self.rng.choice([tag] * 8 + tags), join)
        for branch in range(self.rng.randint(2, 3)):
            first, last, inside = self.block(depth - 1)
            when = None if tag == "parallelGateway" else f"${{n % 4 != {branch}}}"
            xml += inside + path(id, first, when=when) + path(last, join)
        return id, join, xml


class Driver:
    def __init__(self, seed, items=3):
        self.rng = random.Random(seed)
        self.plan = read_plan(with_messages(diagram(Flows(self.rng).scope(3)), m="${n}"))
        spec = RunSpec("default", "job", 1, "2025-09-30", "UTC", {"n": 1, "items": [*range(1, items + 1)]}, "salt")
        self.step = create(RUN_ID, self.plan, spec, World(lambda: self.rng.random() < 0.5), 1000)
        self.run, self.assignments, self.numbers = self.step.run, [], itertools.count(2)
        self.feed(lambda step, _: None, None)

    def feed(self, handle, message):
        before = len(self.step.events)
        try:
            answer = handle(self.step, message)
        except Refusal:
            assert len(self.step.events) == before
            return
        messages.review_subscriptions(self.step, before)
        before = len(self.step.events)
        advance(self.step)
        messages.review_subscriptions(self.step, before)
        self.assignments += [
            (World.executor, effect) for effect in self.step.effects if isinstance(effect, TaskAssignment)
        ]
        self.assignments += [(message.executor, answer)] if isinstance(answer, TaskAssignment) else []
        self.step.effects.clear()

    def act(self, action, node=None, **fields):
        self.feed(actions.on_act, Act(RUN_ID, "default", str(next(self.numbers)), action, node, **fields))

    def report(self, executor, assignment, outcome):
        outcome = "accepted" if outcome == "succeeded" and assignment.callback_token else outcome
        self.feed(
            tasks.on_result, TaskResult(RUN_ID, assignment.visit, executor, assignment.claim, outcome, error="why")
        )

    def child_changed(self, visit, status):
        news = ChildChanged(RUN_ID, visit.id, visit.child, next(self.numbers), status, Failure("e", "why"))
        self.feed(calls.on_child_changed, news)

    def claim(self, visit):
        self.feed(tasks.on_claim, Claim(RUN_ID, visit.id, "host/far", str(next(self.numbers)), len(visit.attempts) + 1))

    def deliver(self, number):
        self.feed(messages.on_deliver, DeliverMessage(RUN_ID, number, str(next(self.numbers)), {"m": number}))

    def end_backlog(self, number):
        self.feed(backlog.on_backlog_delivered, NoteBacklogDelivered(RUN_ID, number))

    def check_subscriptions(self):
        """Just those are open whose visits could take a message."""
        run = self.run
        held = [each for visit in run.visits for each in visit.subscriptions.values()]
        wanted = [each for each in held if is_listening(run, run.visits[each.visit], self.plan.nodes[each.node])]
        assert sorted(each.number for each in wanted) == sorted(run.subscriptions)

    def anything(self):
        """Any message at all, including stale and repeated ones."""
        rng, visit = self.rng, self.rng.choice(list(self.run.open.values()) or self.run.visits)
        executor, assignment = rng.choice(self.assignments[-4:]) if self.assignments else (None, None)
        self.step.now += rng.choice([0, 0, 0, 1000, 70_000, 4_000_000])
        if self.run.backlogs and rng.random() < 0.6:
            self.end_backlog(rng.choice(list(self.run.backlogs)))
        roll = rng.random()
        if roll < 0.35 and assignment:
            self.report(executor, assignment, rng.choice(["succeeded"] * 4 + ["failed", "lost", "cancelled"]))
        elif roll < 0.45 and assignment and assignment.callback_token:
            self.feed(tasks.on_callback, Callback(RUN_ID, assignment.callback_token, rng.random() < 0.7, {"cb": 1}))
        elif roll < 0.6:
            self.claim(visit)
        elif roll < 0.75 and visit.child and visit.child_status not in FINAL:
            self.child_changed(visit, rng.choice(["succeeded", "succeeded", "failed", "running", "terminated"]))
        elif roll < 0.82:
            self.deliver(self.run.subscription_count - rng.randrange(4))
        elif roll < 0.995:
            self.act(rng.choice(ACTIONS), visit.node.id, variables=rng.choice([{}, {}, {"maybe": 1}]))
        else:
            self.act("terminate")

    def help_along(self):
        """Do the one thing that some open visit waits for."""
        run = self.run
        self.step.now += 70_000
        if run.backlogs:
            return self.end_backlog(min(run.backlogs))
        if run.holds and not run.ending:
            return self.act("release", min(run.holds))
        for visit in list(run.open.values()):
            if visit.state == "running":
                attempt = visit.attempts[-1]
                return self.report(
                    *next(
                        held
                        for held in self.assignments
                        if held[1].claim == attempt.claim and held[0] == attempt.executor
                    ),
                    "succeeded",
                )
            if visit.child and (visit.stop or visit.state == "calling"):
                return self.child_changed(visit, "terminated" if visit.stop else "succeeded")
            if visit.state == "queued":
                return self.claim(visit)
            if visit.node.tag == "eventBasedGateway" and visit.state == "waiting":
                return self.deliver(visit.subscriptions[visit.node.targets()[0].id].number)
            if visit.node.is_handler and visit.state == "waiting":
                continue
            if visit.state in ("waiting", "unknown", "failed", "backoff"):
                return self.act("skip", visit.node.id, visit=visit.id)
        raise AssertionError(f"stuck: {[(visit.node, visit.state) for visit in run.open.values()]}")

    def journal(self):
        return decode_events(encode_json(self.step.events))

    def check_transitions(self):
        created, *later = self.journal()
        run = replay(RUN_ID, self.plan, created, [])
        for event in later:
            if isinstance(event, StateChanged | Claimed):
                before, after = run.visits[event.visit].state, getattr(event, "state", "running")
                assert after in STATES[before].leads_to, (before, after)
            APPLY[type(event)](run, event)

    def take_an_offered_action(self):
        offers = [(visit, action) for visit in self.run.open.values() for action in offered_actions(self.run, visit)]
        if offers and self.run.status in LIVE:
            (visit, action), before = self.rng.choice(offers), len(self.step.events)
            self.act(action, visit.node.id, visit=visit.id)
            assert len(self.step.events) > before or action == "complete", (action, visit.state)  # it may need values

    def check_replay(self):
        created, *later = self.journal()
        assert snapshot(replay(RUN_ID, self.plan, created, later)) == snapshot(self.run)


def snapshot(run):
    derived = ("plan", "ready", "timer_heap", "variable_bytes", "_facts", "pass_names", "visits")
    state = {name: value for name, value in vars(run).items() if name not in derived}
    ready = {visit.id for visit in run.ready if visit.state == "ready"}
    return plain([state, [astuple(visit) for visit in run.visits], ready, run.due_at()])


def plain(value):
    if isinstance(value, Visit | Node):
        return value.id
    if isinstance(value, Attempt | LoopState):
        return plain(astuple(value))
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    return tuple(map(plain, value)) if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("first_seed", range(0, 400, 50))
def test_the_journal_gives_the_live_state_and_every_run_can_end(first_seed):
    for seed in range(first_seed, first_seed + 50):
        driver = Driver(seed)
        run = driver.run
        for number in range(60):
            driver.anything()
            driver.check_subscriptions()
            assert run.awaiting_person == sum(visit.needs_person for visit in run.open.values()), seed
            if number % 10 == 0:
                driver.take_an_offered_action()
                driver.check_replay()
        for _ in range(5000):
            if run.status in FINAL:
                break
            driver.help_along()
        assert (run.status in FINAL, run.open, run.incident_count, run.subscriptions) == (True, {}, 0, {}), seed
        driver.check_replay()
        driver.check_transitions()
        chosen = driver.rng.choice(run.visits[1:]).node.id
        try:
            assert chosen not in plan_rerun(run, driver.journal(), chosen).kept_nodes, seed
        except Conflict as refusal:
            assert "cannot rerun from" in str(refusal)
