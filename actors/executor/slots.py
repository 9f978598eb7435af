"""An executor's capacity, and who is using it."""

import itertools
from collections.abc import Callable

from batonflow.actors.fair_queue import SLOTS_FOR_EACH_SPARE, may_take, note_given_back, note_taken
from batonflow.schemas.messages.servers import Presence
from batonflow.schemas.tasks import Holdings


class Slots:
    """Each slot in use is known by its claim."""

    def __init__(self, me: Presence) -> None:
        self._me = me
        self._holders: dict[str, tuple[str, str]] = {}  # tenant and tree, by claim
        # Unique together with the executor's id, which is random and lives only as long as the process.
        self._new_claim = map(str, itertools.count(1)).__next__
        self._open_to_all = me.slots - me.slots // SLOTS_FOR_EACH_SPARE
        self.held = Holdings(me.slots)
        self.promised = 0  # to queued tasks, while the free slots are being dealt among them
        self.on_free: Callable[[], None] | None = None

    def take(self, tenant: str, tree: str) -> str | None:
        """Return a new claim, if there is a slot that the tree may have."""
        me, held = self._me, self.held
        if me.busy + self.promised >= me.slots:
            return None
        is_limited = me.busy >= self._open_to_all and (tree in held.trees or held.among_tenants)
        if is_limited and not may_take(held, tenant, tree):
            return None
        return self.occupy(tenant, tree)

    def occupy(self, tenant: str, tree: str) -> str:
        """For work that is running already, whether or not there is room."""
        self._me.busy += 1
        note_taken(self.held, tenant, tree)
        claim = self._new_claim()
        self._holders[claim] = tenant, tree
        return claim

    def give_back(self, claim: str) -> tuple[str, str]:
        """Return the tenant and tree that had it."""
        holder = tenant, tree = self._holders.pop(claim)
        self._me.busy -= 1
        note_given_back(self.held, tenant, tree)
        if self.on_free:
            self.on_free()
        return holder
