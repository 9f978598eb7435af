"""What a partition remembers of the time, to tell which fires a wrong clock has made early. Instants are in seconds."""

import msgspec

from batonflow.schemas.firing import LEAP_SECONDS

_NOTED_EVERY_SECONDS = 60


class Timeline(msgspec.Struct):
    """A gap is an outage, or a clock that leapt ahead. Only a clock that later comes back into it shows which."""

    cursor: int = 0  # every fire of the partition's active triggers up to here has been dealt with
    seen: int = 0  # the latest time that an owner has noted
    gap_from: int = 0
    gap_to: int = 0

    def is_stale(self, now: int) -> bool:
        return now // _NOTED_EVERY_SECONDS > self.seen // _NOTED_EVERY_SECONDS

    def is_ahead_of(self, now: int) -> bool:
        return max(self.seen, self.cursor) > now + LEAP_SECONDS

    def note(self, now: int) -> None:
        since = max(self.seen, self.cursor, self.gap_from)
        is_gap = since and now - since > _NOTED_EVERY_SECONDS + LEAP_SECONDS
        # A restart under a wrong clock must not hide the leap, so a gap stands for as long again as it lasted.
        if is_gap and now + (now - since) > self.gap_to + (self.gap_to - self.gap_from):
            self.gap_from, self.gap_to = since, now
        self.seen = max(self.seen, now)

    def leapt_over(self, now: int) -> bool:
        """Whether the clock has come back to a time that it had skipped, so that all later fires were early."""
        return self.gap_from - LEAP_SECONDS <= now < self.gap_to

    def is_undone(self, fire: int) -> bool:
        """Whether a fire that was made lies beyond all time lived through, as only a wrong clock's can."""
        return self.seen > 0 and fire > max(self.seen, self.cursor, self.gap_from) + LEAP_SECONDS

    def set_back(self, now: int, has_triggers: bool) -> None:
        if not has_triggers:
            self.cursor, self.gap_from = now, 0
        elif self.leapt_over(now):
            self.cursor, self.gap_from = min(self.gap_from, now), 0
        else:
            # This time has been lived through, and the clock may be wrong now. Its return will skip nothing.
            self.cursor, self.gap_from = now, max(self.seen, self.cursor, self.gap_from)
        self.seen, self.gap_to = now, 0
