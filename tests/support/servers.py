"""Private servers for tests: on loopback, in a temporary folder, and gone when the test process is.

Each class is a context manager that starts on entry and cleans up on exit. `start`, `stop`, `kill`, `pause` and
`resume` block until done; from a running event loop that must keep going, call them through `asyncio.to_thread`.
"""

import asyncio
import collections
import contextlib
import functools
import itertools
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncpg
import psutil

from tests.support.programs import require

HOST = "127.0.0.1"
START_SECONDS = 60

# The parent-death signal follows the thread that forked, so every child comes from one that lasts.
_spawner = ThreadPoolExecutor(1, "spawner")
_reservations = collections.deque()


def free_port() -> int:
    """A loopback port that stays free while its server is down.

    It lies below the range that outgoing connections draw from, and a UDP socket on the same number keeps other
    test processes from choosing it.
    """
    for port in random.SystemRandom().sample(range(15_000, 32_000), 200):
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((HOST, port))
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        if len(_reservations) > 200:
            _reservations.popleft().close()
        return port
    raise RuntimeError("found no free loopback port")


def run_apart(coroutine):
    """Block until it is done, whether or not this thread has a running event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


@functools.cache
def _memory_folder() -> str | None:
    """Making and deleting a database's hundreds of files costs far less there. A container's is often too small."""
    memory = "/dev/shm"
    return memory if os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 4 << 30 else None


def accepts_connections(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Process:
    """A child that starts at once and appends its output to `log`. Other options go to `subprocess.Popen`."""

    def __init__(self, command, log, *, stop_signal=signal.SIGTERM, **options):
        self.command = [str(part) for part in command]
        self.log = Path(log)
        self._stop_signal = stop_signal
        die_with_parent = [require("setpriv"), "--pdeathsig", "KILL", "--"] if sys.platform == "linux" else []
        with self.log.open("ab") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **options}
            self.popen = _spawner.submit(subprocess.Popen, [*die_with_parent, *self.command], **options).result()
        self.pid = self.popen.pid

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, ready, seconds=START_SECONDS):
        """Poll `ready()`. If the process exits or time runs out, kill it and raise with the end of its log."""
        deadline = time.monotonic() + seconds
        while not ready():
            if not self.running or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{self.command[0]} did not become ready:\n{self.output()[-4000:]}")
            time.sleep(0.01)

    def wait_for_port(self, port, seconds=START_SECONDS):
        self.wait_until(lambda: accepts_connections(port), seconds)

    def stop(self, seconds=15) -> int:
        """Ask it to end, kill it if it does not, and return its exit code."""
        self.resume()
        self.popen.send_signal(self._stop_signal)
        try:
            self.popen.wait(seconds)
        except subprocess.TimeoutExpired:
            self.kill()
        return self.popen.returncode

    def kill(self, *, descendants=True):
        """kill -9. With its descendants, as when the host dies; without, as when the process alone crashes."""
        if descendants:
            self.pause()  # so that it forks nothing more
            for process in self._signal_tree(signal.SIGKILL):
                with contextlib.suppress(psutil.NoSuchProcess):
                    while process.status() != psutil.STATUS_ZOMBIE:
                        time.sleep(0.005)
        self.popen.kill()
        self.popen.wait()

    def pause(self):
        self._signal_tree(signal.SIGSTOP)

    def resume(self):
        self._signal_tree(signal.SIGCONT)

    def _signal_tree(self, number):
        if not self.running:
            return []
        root = psutil.Process(self.pid)
        tree = [root, *root.children(recursive=True)]
        for process in tree:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return tree


class Server:
    """A server that keeps its port and folder across restarts. A subclass supplies `start`."""

    for_tests = False  # set by conftest.py. Benchmarks use these servers too, and need a real disk and usual sizes

    def __init__(self, *, in_memory=False):
        self.port = free_port()
        prefix = f"batonflow-{type(self).__name__.lower()}-"
        self.folder = Path(tempfile.mkdtemp(prefix=prefix, dir=_memory_folder() if in_memory else None))
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception):
        self.close()

    def start(self):
        raise NotImplementedError

    def stop(self):
        if self.process:
            self.process.stop()

    def kill(self):
        self.process.kill()

    def pause(self):
        self.process.pause()

    def resume(self):
        self.process.resume()

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Server):
    """PostgreSQL that trusts the user `postgres`. Keyword arguments are server settings."""

    def __init__(self, **settings):
        self._programs = Path(require("initdb")).resolve().parent
        super().__init__(in_memory=self.for_tests)
        self.url = self._url_of("postgres")
        self._numbers = itertools.count(1)
        # Commits survive kill -9 without fsync; only a power cut would lose them.
        self._settings = {"fsync": "off", "max_connections": 300, "dynamic_shared_memory_type": "mmap"}
        self._settings |= ({"shared_buffers": "32MB", "max_wal_size": "128MB"} if self.for_tests else {}) | settings
        self._run_as = {"cwd": self.folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._run_as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def start(self):
        data = self.folder / "data"
        if not data.exists():
            self._run("initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        command = [self._programs / "postgres", "-D", data, "-h", HOST, "-p", self.port, "-k", "", *settings]
        # SIGTERM would wait for every client to leave.
        self.process = Process(command, self.folder / "log", stop_signal=signal.SIGINT, **self._run_as)
        probe = [self._programs / "pg_isready", "-q", "-d", self.url]
        self.process.wait_until(lambda: subprocess.run(probe).returncode == 0)

    def standby(self) -> "Postgres":
        """A copy as of now, not yet started. It follows no one, like a replica that has fallen behind."""
        copy = Postgres()
        self._run("pg_basebackup", "-d", self.url, "-D", copy.folder / "data", "--checkpoint=fast", "--no-sync")
        (copy.folder / "data/standby.signal").touch()
        return copy

    def sql(self, statement: str, url: str | None = None) -> str:
        """Run a statement; the result has one line a row, with `|` between columns."""
        return self._run("psql", "-XAtq", "-d", url or self.url, "-c", statement).strip()

    def create_database(self, copy_of: str = "template1") -> str:
        name = f"test_{next(self._numbers)}"
        self._administer(f"create database {name} template {copy_of.rpartition('/')[2]} strategy file_copy")
        return self._url_of(name)

    def drop_database(self, url: str):
        self._administer(f"drop database {url.rpartition('/')[2]} with (force)")

    def _administer(self, statement):
        """Starting psql would cost more than the statement does."""

        async def run():
            session = await asyncpg.connect(self.url, ssl=False)
            try:
                await session.execute(statement)
            finally:
                await session.close()

        run_apart(run())

    def _url_of(self, database):
        return f"postgresql://postgres@{HOST}:{self.port}/{database}"

    def _run(self, program, *arguments):
        done = subprocess.run([self._programs / program, *arguments], capture_output=True, text=True, **self._run_as)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")
        return done.stdout


class Nats(Server):
    """nats-server with JetStream. `config` is added to its configuration file, and `limits` to JetStream's."""

    def __init__(self, config: str = "", *, program=None, limits: str = ""):
        self._program = program or require("nats-server")
        self._limits = limits
        super().__init__(in_memory=self.for_tests)
        self.config = config
        self.url = f"nats://{HOST}:{self.port}"
        self._store = self.folder / "store"

    def start(self):
        file = self.folder / "nats.conf"
        jetstream = f'jetstream {{ store_dir: "{self._store}"\n{self._limits} }}'
        file.write_text(f'listen: "{HOST}:{self.port}"\n{jetstream}\n{self.config}\n')
        self.process = Process([self._program, "-c", file], self.folder / "log")
        self.process.wait_for_port(self.port)

    def wipe(self):
        """Kill the server if it runs, and delete every stream. `start` then brings it back empty."""
        self.kill()
        if self._store.exists():
            shutil.rmtree(self._store)
