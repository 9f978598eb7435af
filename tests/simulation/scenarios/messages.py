"""Messages and the runs that wait for them race each other. There are just enough, so a lost one leaves a run stuck."""

import asyncio
from collections import Counter

from batonflow.schemas.conditions import MessageCondition
from batonflow.schemas.events import MessageTaken, decode_events
from batonflow.schemas.jobs import Job
from batonflow.schemas.messages.correlation import PublishMessage
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.triggers import MessageTrigger
from tests.simulation.scenarios.base import STORM_SECONDS, Scenario, SimulatedJob, one_task
from tests.support.diagrams import chain, element, path, timer
from tests.support.messages import receive, with_message

KEYS = ("4711", "4712")
SENT = 3  # for each key, besides the one that a flow sends
_LATE = element("boundaryEvent", "late", timer("PT1S"), attachedToRef="wait") + path("late", "end")
_CANCEL = element("boundaryEvent", "cancel", '<messageEventDefinition messageRef="m"/>', attachedToRef="quick")
FLOWS = {
    "cancelled": chain(element("task", "quick"), extra=_CANCEL, job="cancelled"),
    "takes_two": chain(receive("first"), receive("second"), job="takes_two"),
    "takes_one": chain(receive(), job="takes_one"),
    "impatient": chain(receive(), extra=_LATE, job="impatient"),
    "tells": chain(element("sendTask", "tell", messageRef="m"), job="tells"),
}


class Messages(Scenario):
    jobs = {
        **{name: SimulatedJob(with_message(flow), 0) for name, flow in FLOWS.items()},
        **one_task("on_paid", triggers={"paid": MessageTrigger(message="paid")}),
        "when_paid": SimulatedJob(
            chain(job="when_paid"),
            0,
            Job(conditions={"paid": MessageCondition(message="ready", every="PT5S", give_up_after="P9D")}),
        ),
    }

    def __init__(self, world):
        super().__init__(world)
        self._receipts = {}  # by tenant, name, key and id

    async def play(self):
        start, work = self.world.users.start, [self._meet_condition()]
        for key in KEYS:
            work += [self._send(DEFAULT_TENANT, "paid", key, str(number)) for number in range(SENT)]
            work += [
                start(job, {"order": key}) for job in ("takes_two", "takes_two", "impatient", "impatient", "tells")
            ]
            work += [
                self._send("other", "paid", key, "0"),
                self._terminate(key),
                self._rerun(key),
                self._cancel_early(key),
            ]
            work += [start("takes_one", {"order": key}) for _ in range(SENT - 1)]
        await asyncio.gather(*work)

    async def _send(self, tenant, name, key, id, day=None):
        random = self.world.random
        await asyncio.sleep(random.uniform(0, STORM_SECONDS * 0.7))
        message = PublishMessage(tenant, name, key, id, {"sent": [tenant, key]}, day)
        await asyncio.gather(*(self._publish(message) for _ in range(random.choice((1, 2, 3)))))

    async def _publish(self, message):
        world = self.world
        await asyncio.sleep(world.random.choice((0, 0, 0.01, 2)))
        id = (await world.ask(message)).message
        if not world.rows("SELECT 1 FROM message WHERE id = $1", id):
            world.violated(f"an acknowledged message is not stored: {message}")
        if self._receipts.setdefault((message.tenant, message.name, message.key, message.id), id) != id:
            world.violated(f"one id made two messages: {message}")

    async def _meet_condition(self):
        run = self.world.stored(await self.world.users.start("when_paid"))
        await self._send(DEFAULT_TENANT, "ready", "", "0", run.spec.business_date)

    async def _cancel_early(self, key):
        await self._send(DEFAULT_TENANT, "paid", key, "0")
        await self.world.users.start("cancelled", {"order": key})

    async def _terminate(self, key):
        run_id = await self.world.users.start("takes_one", {"order": key})
        await asyncio.sleep(self.world.random.uniform(0, 1))
        await self.world.users.act(run_id, "terminate")

    async def _rerun(self, key):
        """It is asked for as soon as the run has its message, which the correlator may not know yet."""
        run_id = await self.world.users.start("takes_one", {"order": key})
        for _ in range(600):
            if self._taken_by(run_id):
                day = self.world.stored(run_id).spec.business_date
                await self.world.ask(
                    StartRun(DEFAULT_TENANT, "takes_one", run_id, {"order": key}, day, rerun_of=run_id)
                )
                return
            await asyncio.sleep(0.1)

    def _taken_by(self, run_id):
        rows = self.world.rows("SELECT events FROM journal WHERE run = $1 ORDER BY sequence", run_id)
        return [event.message for (row,) in rows for event in decode_events(row) if type(event) is MessageTaken]

    def unfinished(self):
        yield from (
            f"{row} is on its way" for row in self.world.rows("SELECT * FROM message_match WHERE pending NOTNULL")
        )

    def broken_promises(self):
        world = self.world
        sent = {id: rest for id, *rest in world.rows("SELECT id, tenant, name, correlation_key FROM message")}
        if len(sent) != len(self._receipts) + len(KEYS):
            yield f"{len(sent)} messages are stored, which is not one for each that was sent"
        taken = []
        for job in FLOWS:
            counts = Counter()
            for run_id, rerun_of in self.runs(job, "id, rerun_of"):
                ids, key = self._taken_by(run_id), world.stored(run_id).spec.variables["order"]
                taken += [(id, run_id) for id in ids]
                if any(sent[id] != [DEFAULT_TENANT, "paid", key] for id in ids):
                    yield f"run {run_id} has a message for another key or tenant"
                if job == "cancelled" and not ids:
                    yield f"run {run_id} has outrun the message that cancels it"
                if ids != sorted(ids):
                    yield f"run {run_id} has its messages out of order"
                if not rerun_of:
                    counts.update(ids)
                elif ids != self._taken_by(rerun_of):
                    yield f"the rerun {run_id} has another message"
            yield from (f"message {id} was delivered twice to job {job}" for id, count in counts.items() if count > 1)
        if sorted(taken) != sorted(world.rows("SELECT message, run FROM message_match WHERE kind = 'node'")):
            yield "what is listed as delivered is not what the runs took"
        starts = world.rows("SELECT message, run FROM message_match WHERE kind = 'trigger'")
        paid = sorted(id for id, (tenant, name, _) in sent.items() if (tenant, name) == (DEFAULT_TENANT, "paid"))
        if sorted(id for id, _ in starts) != paid or sorted((run,) for _, run in starts) != sorted(
            self.runs("on_paid", "id")
        ):
            yield "the trigger has not started one run for each message"
        if world.rows("SELECT 1 FROM message WHERE (state = 'kept') <> (tenant = 'other')"):
            yield "a message's state is not what became of it"
        world.seen["message"] += len(taken)
