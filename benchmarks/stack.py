"""Starts, measures and kills the processes of one engine."""

import asyncio
import contextlib
import glob
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time

import psutil

HOST = "127.0.0.1"


def program(name):
    folders = [*os.get_exec_path(), "/usr/sbin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)]
    if path := shutil.which(name, path=os.pathsep.join(folders)):
        return path
    raise FileNotFoundError(f"{name} is not installed")


def free_port():
    with socket.socket() as s:
        s.bind((HOST, 0))
        return s.getsockname()[1]


async def retry(fn, seconds=45):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return await fn()
        except Exception:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.1)


class Stack:
    """One peer's processes and data directory. The W2 sink is not counted as the peer's."""

    def __init__(self):
        self.dir, self.procs, self.sink = tempfile.mkdtemp(prefix="peer-"), [], None
        os.chmod(self.dir, 0o755)

    def spawn(self, *cmd, env=None, **kw):
        self.procs.append(
            subprocess.Popen(
                list(map(str, cmd)), env={**os.environ, **(env or {})}, stdout=sys.stderr, cwd=self.dir, **kw
            )
        )
        return self.procs[-1]

    async def postgres(self, *options):
        bindir = os.path.dirname(os.path.realpath(program("initdb")))
        port, data = str(free_port()), f"{self.dir}/pg"
        who = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root
        if not os.path.exists(data):
            os.mkdir(data, 0o700)
            if who:
                shutil.chown(data, **who)
            subprocess.run(
                [f"{bindir}/initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8"],
                check=True,
                stdout=subprocess.DEVNULL,
                cwd=self.dir,
                **who,
            )
        self.spawn(
            f"{bindir}/postgres",
            "-D",
            data,
            "-h",
            HOST,
            "-p",
            port,
            "-k",
            "",
            "-c",
            "fsync=on",
            "-c",
            "log_min_messages=panic",
            *options,
            **who,
        )

        async def ready():
            subprocess.run([f"{bindir}/pg_isready", "-q", "-h", HOST, "-p", port], check=True)

        await retry(ready)
        return f"postgresql://postgres@{HOST}:{port}/postgres"

    async def nats(self):
        port = free_port()
        self.spawn(
            program("nats-server"),
            "-a",
            HOST,
            "-p",
            port,
            "-js",
            "-sd",
            f"{self.dir}/nats",
            "-l",
            f"{self.dir}/nats.log",
        )

        async def ready():
            socket.create_connection((HOST, port)).close()

        await retry(ready)
        return f"nats://{HOST}:{port}"

    def tree(self):
        roots = [psutil.Process(p.pid) for p in self.procs if p.returncode is None]
        return roots + [c for r in roots for c in r.children(recursive=True)]

    def total(self, read):
        total = 0
        for p in self.tree():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += read(p)
        return total

    def cpu(self):
        return self.total(lambda p: sum(p.cpu_times()[:4]))

    def memory(self):
        return self.total(lambda p: p.memory_info().rss), self.total(lambda p: p.memory_full_info().pss)

    async def settle(self, seconds=30):
        """Wait until the peer uses under 15% of a core; False if it never does."""
        for _ in range(seconds):
            before = self.cpu()
            await asyncio.sleep(1)
            if self.cpu() - before < 0.15:
                return True
        return False

    def kill(self):
        tree = self.tree()
        for p in [*reversed(self.procs), *tree]:  # clients before their servers, and PostgreSQL before its children
            with contextlib.suppress(psutil.NoSuchProcess):
                p.kill()
        for p in self.procs:
            p.wait()
        psutil.wait_procs(tree, timeout=5)
        self.procs = []
