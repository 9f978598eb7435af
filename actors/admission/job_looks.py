"""Looks at awaited jobs for many runs at once."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Collection

from batonflow.engine.observations import Observation
from batonflow.services.app import App
from batonflow.services.batching import Batcher
from batonflow.services.conditions.checks import internal_error
from batonflow.services.conditions.jobs import AwaitedJob, observe_jobs
from batonflow.services.outdated import OutdatedRuns
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables.admission import update_statistics

_ANALYSE_AFTER_LOOKS = (1000, 4000, 16_000)

Seen = dict[AwaitedJob, Observation]


class JobLooks:
    """Whatever is asked while the database is being read shares the next reading."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._batcher = Batcher(self._look_at_all)
        self.run = self._batcher.run
        self._outdated = OutdatedRuns(app.database)
        self._looked_at = 0
        self._has_grown = asyncio.Event()

    async def keep_statistics_fresh(self) -> None:
        """A large first day outgrows PostgreSQL's plans for empty tables long before it would notice by itself."""
        for count in () if self._app.settings.embedded else _ANALYSE_AFTER_LOOKS:
            while self._looked_at < count:
                self._has_grown.clear()
                await self._has_grown.wait()
            with contextlib.suppress(StoreDown):
                await update_statistics(self._app.database)

    def look(self, tenant: str, targets: Collection[AwaitedJob]) -> asyncio.Future[Seen]:
        """The answer may hold other targets too."""
        answer = asyncio.get_running_loop().create_future()
        self._batcher.add((tenant, targets, answer))
        return answer

    async def _look_at_all(self, asked: list[tuple[str, Collection[AwaitedJob], asyncio.Future[Seen]]]) -> None:
        wanted: defaultdict[str, dict[AwaitedJob, None]] = defaultdict(dict)
        for tenant, targets, _ in asked:
            wanted[tenant].update(dict.fromkeys(targets))
        self._looked_at += sum(map(len, wanted.values()))
        self._has_grown.set()
        seen = {tenant: await self._observe(tenant, list(targets)) for tenant, targets in wanted.items()}
        for tenant, _, answer in asked:
            if not answer.done():
                answer.set_result(seen[tenant])

    async def _observe(self, tenant: str, targets: list[AwaitedJob]) -> Seen:
        try:
            return await observe_jobs(self._app, tenant, targets, self._outdated)
        except StoreDown:
            raise
        except Exception as error:
            if len(targets) == 1:
                return {targets[0]: Observation("error", str(internal_error(error)))}
        # One unreadable run must not hold up those that wait for other jobs.
        return {target: (await self._observe(tenant, [target]))[target] for target in targets}
