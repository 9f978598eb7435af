"""Finds and ends every process that a script started.

Run as a program, this file is the watchdog that does so when the executor dies. It therefore imports nothing of ours.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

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


class Watchdog:
    """One small process that is told which scripts are running, and ends them if its pipe from the executor closes."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._process: subprocess.Popen[bytes] | None = None

    def watch(self, tree: ProcessTree) -> None:
        self._tell(f"{tree.marker} {tree.leader or 0}\n")

    def forget(self, tree: ProcessTree) -> None:
        self._tell(f"{tree.marker}\n")

    def _tell(self, line: str) -> None:
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(self._scratch)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        assert self._process.stdin
        try:
            self._process.stdin.write(line.encode())
        except OSError:  # someone ended it; the next line starts another
            self.close()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.communicate()


def _messages() -> Iterator[str]:
    unfinished = ""
    while chunk := os.read(sys.stdin.fileno(), 65_536):
        *lines, unfinished = (unfinished + chunk.decode()).split("\n")
        yield from lines
        time.sleep(0.02)  # waking for each line would slow every script


def _keep_watch(scratch: str) -> None:
    running: dict[str, int] = {}
    for line in _messages():
        marker, *leader = line.split()
        if leader:
            running[marker] = int(leader[0])
        else:
            running.pop(marker, None)
    trees = [ProcessTree(marker, leader or None) for marker, leader in running.items()]
    for _ in range(100):
        trees = [tree for tree in trees if tree.signal(force=True)]
        if not trees:
            break
        time.sleep(0.05)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _keep_watch(sys.argv[1])
