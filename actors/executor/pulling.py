"""Takes announced tasks from the queues that this executor serves."""

import msgspec

from batonflow.actors.executor.executor import Executor
from batonflow.schemas.messages.tasks import Announcement, Claim
from batonflow.services.messaging.bus import Queue

_decode = msgspec.json.Decoder(list[Announcement]).decode
_HOLD_SECONDS = 0.05


def start_pulling(executor: Executor) -> None:
    me = executor.router.me
    for pool in me.pools:
        for needs in ("", *me.offers):
            for host in ("", me.host):
                executor.background.spawn(_pull(executor, Queue(pool, needs, host)))


async def _pull(executor: Executor, queue: Queue) -> None:
    router, slots = executor.router, executor.slots
    while router.me.slots:
        await slots.one_has_been_free()
        try:
            announced = _decode(await router.bus.pull(queue))[::-1]
        except msgspec.DecodeError:
            continue
        while announced:
            if slots.take() or (router.me.slots and await slots.take_within(_HOLD_SECONDS)):
                task = announced.pop()
                claim = executor.new_claim()
                executor.claim(Claim(task.run_id, task.visit, executor.id, claim, task.attempt, pool=queue.pool))
            elif router.peers.serving(queue) != [router.me]:
                router.bus.announce(queue, msgspec.json.encode(announced[::-1]))  # another may have room
                break
