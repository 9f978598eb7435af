"""An event loop whose time passes only when nothing can run, and which can freeze one simulated process."""

import asyncio
import contextvars
import heapq

_PROCESS = contextvars.ContextVar("process", default=None)


class Process:
    """All the callbacks that descend from its context. A killed process is frozen for good, so no cleanup runs."""

    def __init__(self, name):
        self.name = name
        self.frozen = self.dead = False
        self.held_back = []
        self.context = contextvars.Context()
        self.context.run(_PROCESS.set, self)

    def kill(self):
        self.frozen = self.dead = True


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._now = 0.0
        # Kept to the end, or the garbage collector would run a dead process's `finally` blocks when it pleased.
        self._tasks = []

    def time(self):
        return self._now

    def create_task(self, coroutine, **options):
        task = super().create_task(coroutine, **options)
        self._tasks.append(task)
        return task

    def thaw(self, process):
        if not process.dead:
            process.frozen = False
            self._ready.extend(process.held_back)
            process.held_back = []

    def _run_once(self):
        if not self._ready:
            self._now = max(self._now, self._scheduled[0].when())
        self._now += 1e-6  # code takes time, so a loop that polls the clock ends
        while self._scheduled and self._scheduled[0].when() <= self._now:
            self._ready.append(heapq.heappop(self._scheduled))
        for _ in range(len(self._ready)):
            handle = self._ready.popleft()
            if not handle.cancelled():
                process = handle._context.get(_PROCESS)
                if process and process.frozen:
                    process.held_back.append(handle)
                else:
                    handle._run()

    def _write_to_self(self):
        """There is no other thread to wake it from."""

    def end(self, processes):
        for process in processes:
            process.dead = False
            self.thaw(process)
        while running := [task for task in self._tasks if not task.done()]:
            for task in running:
                task.cancel()
            self.run_until_complete(asyncio.wait(running, timeout=0.001))
        self.close()
