"""Says so, in an alert and a metric, when due work has made no progress for a minute.

It lives outside the engine's lease and counts looks instead of reading a clock, so it also sees an engine that keeps
starting over, and a wrong clock does not fool it.
"""

import asyncio
import contextlib
import logging
from collections.abc import Hashable
from typing import get_args

from batonflow.actors.ids import Ids
from batonflow.actors.partitions.lease_session import LeaseSession
from batonflow.engine.timestamps import iso
from batonflow.monitor.due_work import Due, Work, due_in_database, due_in_memory
from batonflow.parts import ServerParts
from batonflow.schemas.alerts import Alert
from batonflow.schemas.errors import Refusal
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.sentences import say
from batonflow.services.app import App
from batonflow.storage.catalog.channels import channels_for
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables.runs import tenant_and_job

log = logging.getLogger(__name__)

LOOK_SECONDS = 5.0
SERVER = "(server)"  # stands for the job, in an alert that concerns none
_LOOKS = 13  # in a row, which span a minute
_ANSWER_SECONDS = 3

_Episode = tuple[Work, str, str]
"""One job's stall in one kind of work. It raises one alert, however many pieces of work it holds up."""


class Stalls:
    """Watches one server that has a database."""

    def __init__(self, server: ServerParts) -> None:
        self._server = server
        self._session: LeaseSession | None = None  # at the last look
        self._has_committed = False  # since the last look
        self._stored: list[Due] = []  # as the database last answered
        self._looks: dict[Hashable, int] = {}
        self._episodes: set[_Episode] = set()
        self._ids = Ids()

    def counts(self) -> dict[str, int]:
        """How many jobs are stalled in each kind of work."""
        return {work: sum(episode[0] == work for episode in self._episodes) for work in get_args(Work)}

    async def run(self) -> None:
        app = self._server.app
        assert app
        async with asyncio.TaskGroup() as alerting:
            while True:
                await asyncio.sleep(LOOK_SECONDS)
                for due in self._newly_stalled(await self._look(app)):
                    alerting.create_task(self._alert(app, due))

    async def _look(self, app: App) -> list[Due]:
        if self._server.stopping:  # its engine may have left long before its last task ends
            return []
        engine, router = self._server.engine, self._server.router
        session = engine.lease_session if engine else None
        is_steady, self._session = session is self._session, session
        has_committed, self._has_committed = self._has_committed, False
        if session and session.ready:
            session.context.committer.after(self._note_commit)
        due = []
        if engine and not (is_steady and has_committed):
            error = None if session and is_steady and session.ready else engine.last_error
            cause = error or say("its database does not answer")
            text = say("The engine on {host} commits nothing: {cause}", host=router.me.host, cause=cause)
            due.append(Due("engine", "commits", text))
        elif len({*router.me.partitions, *router.peers.owners}) < app.partitions and self._speaks_for_cluster():
            due.append(
                Due("engine", "partitions", say("Some partitions have no engine, so their runs and triggers wait"))
            )
        if session is None:
            return due
        with contextlib.suppress(StoreDown, TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                self._stored = await due_in_database(session)
        return [*due, *due_in_memory(session), *(() if due else self._stored)]

    def _note_commit(self) -> None:
        self._has_committed = True

    def _speaks_for_cluster(self) -> bool:
        peers = self._server.router.peers
        return all(peer.server > peers.me.server for peer in peers.others.values() if peer.roles != ["executor"])

    def _newly_stalled(self, found: list[Due]) -> list[Due]:
        by_key = {(due.work, due.tenant, due.job, due.mark): due for due in found}
        self._looks = {key: self._looks.get(key, 0) + 1 for key in by_key}
        stalled = {key[:3]: due for key, due in reversed(by_key.items()) if self._looks[key] >= _LOOKS}
        before, self._episodes = self._episodes, set(stalled)
        return [due for episode, due in stalled.items() if episode not in before and not due.is_alerted]

    async def _alert(self, app: App, due: Due) -> None:
        """If the alert cannot be stored, which may be the very stall, it is sent from here meanwhile."""
        text, key = say("No progress for a minute. {cause}", cause=due.text), self._ids.new(app.clock.now())
        message = RaiseAlert(
            due.tenant or DEFAULT_TENANT, due.job or SERVER, "stalled", key, text, due.run_id, due.node
        )
        if due.run_id and not due.job:
            message.run_id = None
            with contextlib.suppress(StoreDown, TimeoutError):
                async with asyncio.timeout(_ANSWER_SECONDS):
                    for message.tenant, message.job in await tenant_and_job(app.database, due.run_id):
                        message.run_id = due.run_id
        if not await _is_stored(app, message, patience_seconds=LOOK_SECONDS * 2):
            log.error("alert for job %s: stalled: %s", message.job, text)
            await _send_unstored(app, message)
            while not await _is_stored(app, message, patience_seconds=60):
                await asyncio.sleep(LOOK_SECONDS)


async def _is_stored(app: App, message: RaiseAlert, patience_seconds: float) -> bool:
    with contextlib.suppress(Refusal, TimeoutError):
        async with asyncio.timeout(patience_seconds + _ANSWER_SECONDS):
            await app.router.ask(message, patience_seconds)
        return True
    return False


async def _send_unstored(app: App, message: RaiseAlert) -> None:
    from batonflow.services.alerting import send_alerts

    raised_at = iso(app.clock.now())
    alert = Alert(
        message.key, message.job, "stalled", message.key, message.text, message.run_id, message.node, raised_at
    )
    for name, channel in channels_for(app.catalog, message.tenant, message.job, "stalled").items():
        if channel and (error := (await send_alerts(app, message.tenant, channel, [alert])).error):
            log.warning("channel %s did not take an alert: %s", name, error)
