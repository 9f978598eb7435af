"""Decides which executors may run a task."""

import functools

from batonflow.actors.runs.assignments import Assignments
from batonflow.actors.runs.resource_needs import ResourceNeeds
from batonflow.engine.machine.state import Run, Visit
from batonflow.schemas.messages.servers import Presence
from batonflow.schemas.sentences import joined, say
from batonflow.schemas.tasks import Queue
from batonflow.services.app import App


class Placement:
    """Matches a task's pool, needs and host with what the servers offer."""

    def __init__(self, app: App) -> None:
        self._peers = app.router.peers
        self._catalog = app.catalog
        self._queue_at = functools.lru_cache(4096)(self._find_queue)  # every task asks
        self.assignments = Assignments(app)
        self.resources = ResourceNeeds(app)

    def _find_queue(self, tenant: str, job: str, pool: str | None, needs: str, revision: int) -> Queue:
        return Queue(pool or self.assignments.pool(tenant, job), needs)

    def queue_of(self, run: Run, visit: Visit) -> Queue:
        task, spec = visit.node.task, run.spec
        assert task
        queue = self._queue_at(spec.tenant, spec.job, task.pool, task.needs, self._catalog.revision)
        return queue._replace(host=self._host_for(run, queue.pool, task.needs)) if task.touches_files else queue

    def _host_for(self, run: Run, pool: str, needs: str) -> str:
        """A file task stays on its folder's home, unless the executors there are up and none of them can run it."""
        if not run.host or (run.awaited_on_host and pool == self.assignments.pool(run.spec.tenant, run.spec.job)):
            return run.host or ""
        there = [server for server in self._peers.everyone() if server.host == run.host and server.pools]
        return "" if there and not any(server.serves(Queue(pool, needs)) for server in there) else run.host

    def why_queued(self, run: Run, visit: Visit) -> str:
        if visit.state == "claiming":
            return self.resources.describe_wait(run, visit)
        queue = self.queue_of(run, visit)
        if self._peers.serving(queue):
            return "a free executor"
        wanted = joined(
            "",
            [
                say("an executor in pool {pool}", pool=queue.pool),
                say(" that has {needs}", needs=queue.needs) if queue.needs else "",
            ],
        )
        return joined(
            "",
            [
                wanted,
                say(" on {host}, which has the run's files", host=queue.host) if queue.host else "",
                say("; there is none"),
            ],
        )

    def runs_on(self, executor: str, run: Run, visit: Visit) -> bool:
        peer = self._peers.others.get(executor.rpartition("/")[2])
        return peer is not None and self.suits(peer, run, visit)

    def suits(self, server: Presence, run: Run, visit: Visit) -> bool:
        task, spec = visit.node.task, run.spec
        assert task
        if task.needs and task.needs not in server.offers:
            return False
        if task.touches_files:
            if run.host and run.host != server.host and self.queue_of(run, visit).host:
                return False
            if not run.host and spec.caller:  # it asks the root of its tree, which takes a claim by message
                return False
        return self._queue_at(spec.tenant, spec.job, task.pool, task.needs, self._catalog.revision).pool in server.pools
