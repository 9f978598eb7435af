"""Finds and ends every process that a script started."""

import contextlib
import os
import sys
import time

import psutil

MARKER = "BATONFLOW_TASK"


class ProcessTree:
    """A script's processes: those in its session, those that inherited its marker, and their descendants."""

    def __init__(self, marker: str, leader: int | None = None) -> None:
        self.marker = marker
        self.leader = leader
        self._seen: set[psutil.Process] = set()  # a child is remembered after its parent has gone

    def alive(self) -> list[psutil.Process]:
        children: dict[int, list[psutil.Process]] = {}
        members = []
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    children.setdefault(process.ppid(), []).append(process)
                    if process in self._seen or self._belongs(process):
                        members.append(process)
        found = set(members)
        for parent in members:
            for child in children.get(parent.pid, ()):
                # Windows keeps a dead parent's id, which a member may have been given since.
                if child not in found and child.create_time() >= parent.create_time():
                    found.add(child)
                    members.append(child)
        self._seen |= found
        # Parents first, or a shell would see its command end and start the next line.
        return sorted(found, key=lambda process: (process.create_time(), process.pid))

    def _belongs(self, process: psutil.Process) -> bool:
        if sys.platform != "win32" and os.getsid(process.pid) == self.leader:
            return True
        return process.environ().get(MARKER) == self.marker

    def signal(self, *, force: bool) -> bool:
        """Ask or force each process to end, and return whether there was any."""
        members = self.alive()
        for process in members:
            with contextlib.suppress(psutil.Error):
                process.kill() if force else process.terminate()
        return bool(members)

    def kill(self) -> None:
        """Force them all to end, and wait a few seconds for that. It blocks."""
        for _ in range(100):
            if not self.signal(force=True):
                return
            time.sleep(0.05)
