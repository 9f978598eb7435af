"""Runs flows and their children on the state machine alone, with a virtual clock and a seeded order of events."""

import itertools
import random

from batonflow.engine.bpmn import read_plan
from batonflow.engine.machine import actions, backlog, calls, messages, tasks
from batonflow.engine.machine.drive import advance, create
from batonflow.engine.machine.journal import replay
from batonflow.engine.machine.reruns import plan_rerun
from batonflow.engine.machine.step import Step, StopTask
from batonflow.engine.machine.view import encode_view
from batonflow.schemas.errors import Refusal
from batonflow.schemas.events import decode_events
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.correlation import (
    DeliverMessage,
    NoteBacklogDelivered,
    PublishMessage,
    Subscribe,
    Unsubscribe,
)
from batonflow.schemas.messages.runs import Act, Callback, ChildChanged, StartRun
from batonflow.schemas.messages.tasks import TaskResult
from batonflow.schemas.runs import RunSpec
from batonflow.schemas.tasks import TaskAssignment
from batonflow.schemas.values import decode_json, encode_json
from tests.engine.world import World
from tests.support.diagrams import task

SERVICE = "http://service/"


def request(id, path=None, outputs=None, loop="", **options):
    """A node that calls the driver's service. `path` is what the service is told, and its answer is `result`."""
    return task(id, "http", {"url": SERVICE + (path or id), "method": "POST"}, outputs, loop, **options)


class Fails(Exception):
    """Raised by a service to fail the node."""


class Hangs(Exception):
    """Raised by a service to leave the call under way."""


class Engine(World):
    """Every run is loaded afresh from its journal before each message, unless `reloads` is off."""

    def __init__(self, service=lambda path: None, seed=0, reloads=True):
        super().__init__(lambda: True)
        self.service, self.rng, self.reloads = service, random.Random(seed), reloads
        self.now, self.ids = 1000, (f"{number:024x}" for number in itertools.count(1))
        self.plans, self.defaults, self.runs = {}, {}, {}
        self.pending, self.hanging, self.sent, self.alerts = [], {}, [], []
        self.most_at_once = 0
        self.subscriptions, self.closed, self.published = [], set(), []

    def publish(self, xml, job="job", **defaults):
        self.plans[job], self.defaults[job] = read_plan(xml), defaults
        return self

    def defaults_of(self, tenant, job):
        return list(self.defaults[job])

    def new_child_id(self, cause):
        return next(self.ids)

    def start(self, xml=None, job="job", **variables):
        if xml:
            self.publish(xml, job)
        run = self.create(next(self.ids), job, variables)
        self.play()
        return run

    def create(self, id, job, variables, **pinned):
        spec = RunSpec("default", job, 1, "2025-09-30", "UTC", self.defaults[job] | variables, "salt", **pinned)
        run = self.runs[id] = DrivenRun(self, create(id, self.plans[job], spec, self, self.now))
        run.feed(lambda step, _: None, None)
        return run

    def advance(self, minutes):
        self.now += minutes * 60_000
        for run in list(self.runs.values()):
            run.feed(lambda step, _: None, None)
        self.play()

    def play(self):
        while self.pending:
            self.most_at_once = max(self.most_at_once, sum(isinstance(each, TaskAssignment) for each in self.pending))
            self.deliver(self.pending.pop(self.rng.randrange(len(self.pending))))

    def deliver(self, message):
        match message:
            case TaskAssignment():
                self.perform(message)
            case StopTask(claim=claim) if claim in self.hanging:
                self.report(self.hanging.pop(claim), "lost", error="it was stopped before it finished")
            case StartRun():
                self.create(message.child_id, message.job, message.variables, caller=message.caller)
            case ChildChanged():
                self.runs[message.run_id].feed(calls.on_child_changed, message)
            case Act():
                self.runs[message.run_id].feed(actions.on_act, message, may_refuse=True)
            case RaiseAlert():
                self.alerts.append(message)
            case Subscribe():
                self.subscriptions.append(message)
                if message.has_backlog:
                    self.end_backlog(message)
            case Unsubscribe():
                self.closed.add((message.run_id, message.number))
            case PublishMessage():
                self.published.append(message)

    def end_backlog(self, wait):
        self.runs[wait.run_id].feed(backlog.on_backlog_delivered, NoteBacklogDelivered(wait.run_id, wait.number))

    def open_subscriptions(self):
        return [each for each in self.subscriptions if (each.run_id, each.number) not in self.closed]

    def send(self, name, key, **variables):
        """Deliver a message to the one subscription that is open for it."""
        [wait] = [each for each in self.open_subscriptions() if (each.name, each.key) == (name, key)]
        delivery = DeliverMessage(wait.run_id, wait.number, str(next(self.numbers)), variables)
        assert self.runs[wait.run_id].feed(messages.on_deliver, delivery)
        if not wait.repeats:
            self.closed.add((wait.run_id, wait.number))
        self.play()
        return delivery

    def perform(self, assignment):
        if assignment.node_type != "http":
            return self.report(assignment, "succeeded")
        path = assignment.inputs.url.removeprefix(SERVICE)
        self.sent.append(path)
        try:
            result = self.service(path)
        except Fails:
            return self.report(assignment, "failed", error="refused")
        except Hangs:
            self.hanging[assignment.claim] = assignment
            return None
        if assignment.callback_token:
            self.callback_token = assignment.callback_token
        return self.report(assignment, "accepted" if assignment.callback_token else "succeeded", result=result)

    def report(self, assignment, outcome, **fields):
        report = TaskResult(assignment.run_id, assignment.visit, self.executor, assignment.claim, outcome, **fields)
        self.runs[assignment.run_id].feed(tasks.on_result, report)

    def take_sent(self):
        sent, self.sent = self.sent, []
        return sorted(sent)


class DrivenRun:
    def __init__(self, engine, step):
        self.engine, self.step, self.journal = engine, step, []

    def feed(self, handle, message, may_refuse=False):
        step, engine = self.step, self.engine
        step.now, before = engine.now, len(step.events)
        try:
            answer = handle(step, message)
        except Refusal:
            assert len(step.events) == before
            if may_refuse:
                return None
            raise
        messages.review_subscriptions(step, before)
        before = len(step.events)
        advance(step)
        while step.run.ready and step.run.status == "running":
            advance(step)
        messages.review_subscriptions(step, before)
        engine.pending += step.effects + step.outbox
        self.journal += decode_events(encode_json(step.events))
        run = step.run
        if engine.reloads:
            run = replay(run.id, run.plan, self.journal[0], decode_events(encode_json(self.journal[1:])))
        self.step = Step(run, engine, engine.now)
        return answer

    def act(self, action, node=None, visit=None, **variables):
        request = str(next(self.engine.numbers))
        self.feed(actions.on_act, Act(self.id, "default", request, action, node, variables, "operator", visit=visit))
        self.engine.play()
        return self

    def call_back(self, success=True):
        self.feed(tasks.on_callback, Callback(self.id, self.engine.callback_token, success))
        self.engine.play()

    def rerun(self, from_node=None, **given):
        run, engine = self.step.run, self.engine
        plan = plan_rerun(run, self.journal, from_node, given)
        rerun = engine.create(next(engine.ids), run.spec.job, plan.variables, kept=plan.kept or None, rerun_of=run.id)
        engine.play()
        return rerun

    @property
    def id(self):
        return self.step.run.id

    @property
    def status(self):
        return self.step.run.status

    @property
    def variables(self):
        return self.step.run.variables

    @property
    def children(self):
        return [self.engine.runs[id] for id in self.step.run.children]

    def visits(self, node):
        view = decode_json(encode_view(self.step.run, 0, lambda run, visit: "an executor"))
        return [visit for visit in view["nodes"] if visit["id"] == node]

    def expect_waiting(self, *nodes):
        """These, and no others, are the nodes at which tokens wait."""
        waiting = [visit.node.id for visit in self.step.run.open.values() if visit.state == "waiting"]
        assert (self.status, sorted(waiting)) == ("running", sorted(nodes))
        return self

    def expect(self, status, **states):
        """Each keyword is a node, with the state of each of its visits."""
        assert (self.status, {node: " ".join(self.states(node)) for node in states}) == (status, states)
        return self

    def complete(self, *nodes, **variables):
        for node in nodes:
            self.act("complete", node, **variables)
        return self

    def after(self, minutes):
        self.engine.advance(minutes)
        return self

    def states(self, node):
        return [visit["state"] for visit in self.visits(node)]
