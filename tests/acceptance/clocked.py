"""`python clocked.py FILE ARGUMENTS...` is `batonflow`, on a clock that is off by the milliseconds in FILE."""

import sys
from pathlib import Path

import batonflow.server
from batonflow.cli import main
from batonflow.services.clock import Clock

NAP_MS = 100  # no one wakes a sleeper when the file changes


class SharedClock(Clock):
    file: Path

    def now(self):
        return super().now() + int(self.file.read_bytes())

    async def sleep_until(self, ms, wake):
        await super().sleep_until(min(ms, self.now() + NAP_MS), wake)


if __name__ == "__main__":
    SharedClock.file = Path(sys.argv.pop(1))
    batonflow.server.Clock = SharedClock
    main()
