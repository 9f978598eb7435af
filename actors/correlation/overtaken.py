"""Flags a rerun that has succeeded on an old message, although one with other variables came after it was asked for.

Only its end tells a correction from an instalment that one of its later nodes takes. If it made a request before it
received an old message, the correlator is asked to watch for a new reply.
"""

from collections import defaultdict
from typing import Any

from batonflow.actors.correlation.corrections import flag_corrected
from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.engine.machine.requests import Requests
from batonflow.engine.machine.step import Step
from batonflow.engine.timestamps import id_prefix, time_of_id
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.events import StatusChanged
from batonflow.schemas.messages.correlation import CheckOvertaken, WatchForReply
from batonflow.schemas.sentences import say
from batonflow.services.batching import Batcher
from batonflow.services.messaging.router import ReplyTo
from batonflow.services.superseded import Senders
from batonflow.storage.tables.messages import earlier_runs, read_variables
from batonflow.storage.tables.repeated_messages import Received, received_by

_MOST_COMPARED = 100


class OvertakenReruns(PartitionService):
    """Serves the reruns of this server's partitions."""

    handles = (CheckOvertaken,)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._checks = Batcher(self._check)
        context.observers.append(_ask_for_check)

    def receive(self, message: Any, reply: ReplyTo) -> None:
        self._checks.add((message, reply))

    async def run(self) -> None:
        await self._checks.run()

    async def _check(self, checks: list[tuple[CheckOvertaken, ReplyTo]]) -> None:
        context = self.context
        for it, reply in checks:
            database, partition = context.app.database, it.partition(context.app.partitions)
            earlier = await earlier_runs(database, [it.run_id])
            old = {each.message for each in await received_by(database, list(earlier.values()))}.difference(it.kept)
            received = await received_by(database, [it.run_id])
            later = await self._later_message(it, received, old)
            watches = [] if later else await self._watches(it, received, old)
            if partition not in context.owned:
                reply(Unavailable(say("the partition has moved to another server")))
                continue
            if later:
                note = say("message {message} came with different variables", message=later)
                alert = flag_corrected(context, it.tenant, it.job, it.business_date, it.run_id, later, note)
                context.outbox.enqueue(partition, alert)
            for watch in watches:
                context.outbox.enqueue(partition, watch)
            context.committer.reply_after(reply)

    async def _watches(self, it: CheckOvertaken, received: list[Received], old: set[str]) -> list[WatchForReply]:
        begun, requests = id_prefix(time_of_id(it.run_id)), dict[str, Requests | None]()
        watches: dict[tuple[bytes, str], WatchForReply] = {}
        for each in sorted(received):
            is_old = each.message in old or (each.message < begun and each.message not in it.kept)
            if is_old and await self._follows_request(each, requests):
                whose = it.run_id, it.job, it.business_date, each.job
                watches[each.address, each.job] = WatchForReply(
                    it.tenant, each.name, each.key, *whose, each.message, bool(it.chosen_at)
                )
        return list(watches.values())

    async def _follows_request(self, received: Received, known: dict[str, Requests | None]) -> bool:
        journals = self.context.app.journals

        async def requests_of(id: str) -> Requests | None:
            if id not in known:
                loaded = await journals.load_history(id)
                known[id] = await journals.in_slices(lambda: Requests(*loaded)) if loaded else None
            return known[id]

        requests = await requests_of(received.run)
        if requests and requests.before_message(received.message):
            return True
        while requests and (caller := requests.caller):
            if (requests := await requests_of(caller[0])) and requests.before_call(caller[1]):
                return True
        return False

    async def _later_message(self, it: CheckOvertaken, received: list[Received], old: set[str]) -> str | None:
        database = self.context.app.database
        lines: defaultdict[tuple[bytes, str], list[str]] = defaultdict(list)
        for each in received:
            if each.has_later and each.message in old:
                lines[each.address, each.job].append(each.message)
        for line, used in sorted(lines.items()):
            after = max(min(used), id_prefix(it.chosen_at))
            come = await Senders(self.context.app).missed(*line, it.business_date, after, _MOST_COMPARED, [it.run_id])
            later = [each.id for each in come if not (it.chosen_at and each.is_reply_for(line[1]))]
            had = [each.message for each in received if (each.address, each.job) == line] if later else []
            variables = await read_variables(database, had + later)
            for id in later:
                if all(variables.get(id) != variables.get(each) for each in had):
                    return id
        return None


def _ask_for_check(step: Step) -> None:
    run, spec = step.run, step.run.spec
    if spec.rerun_of and run.received and run.status == "succeeded" and StatusChanged in map(type, step.events):
        chosen_at = run.created_at if spec.same_messages else 0
        step.outbox.append(
            CheckOvertaken(run.id, spec.tenant, spec.job, spec.business_date, chosen_at, list(run.kept_messages))
        )
