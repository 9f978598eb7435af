"""The executor's side of its supervisors: it starts one for each tenant, and gives them their scripts."""

import asyncio
import contextlib
import json
import logging
import os
import pickle
import secrets
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from batonflow.connectors.base import ConnectorSettings, TaskFailed
from batonflow.connectors.protection import SPOOL_FOLDER, TENANTS_FOLDER, Cover
from batonflow.connectors.script.attempt import Request
from batonflow.connectors.script.following import SpooledScript
from batonflow.connectors.script.installation import THIS_BUILD, read_only_paths
from batonflow.connectors.script.process import APART
from batonflow.connectors.script.spool import ATTEMPT_SUFFIX, scratch_name
from batonflow.connectors.script.supervisor import NO_CONFINEMENT, READY, Setup
from batonflow.schemas.names import DEFAULT_TENANT

log = logging.getLogger(__name__)

# What imports make lives for ever, so the collector need look at it neither now nor at the exit.
_PROGRAM = (
    "import gc; gc.disable(); from batonflow.connectors.script.supervisor import main; gc.freeze(); gc.enable(); main()"
)
_EXIT_SECONDS = 2
_PIPE_BYTES = 4096  # the least that a pipe holds
_IS_LINUX = sys.platform == "linux"


class SupervisorProcess:
    """Threads serve its pipes, because asyncio would kill the process when the loop closes."""

    def __init__(self, folder: Path, setup: Setup) -> None:
        self.setup = setup
        self.folder = folder
        self.kept_sources: dict[tuple[bytes, str], str] = {}
        self.scripts: dict[str, SpooledScript] = {}
        self.has_exited = False
        self._has_answered = False  # since the last request
        self._loop = asyncio.get_running_loop()
        self.first_news: asyncio.Future[tuple[str, str]] = self._loop.create_future()
        folder.mkdir(0o700)
        mounted = [path for cover in setup.covers or () for path in (cover.path, *cover.shown)] + setup.read_only
        # Held open, so that what takes the place of one cannot get its number.
        self._opened = {path: os.open(path, os.O_PATH | os.O_NOFOLLOW) for path in [folder, *mounted] if _IS_LINUX}
        environment = {name: value for name, value in os.environ.items() if not name.startswith("BATONFLOW_")}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(THIS_BUILD), environment.get("PYTHONPATH")]))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-X", f"utf8={sys.flags.utf8_mode}", "-c", _PROGRAM],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            **APART,
        )
        self._writer = ThreadPoolExecutor(1, "supervisor")
        self._writer.submit(self._send, pickle.dumps(setup))
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def is_current(self) -> bool:
        """A mount is lost when its file or folder is deleted or replaced."""
        try:
            are_same = [os.path.samestat(os.lstat(path), os.fstat(held)) for path, held in self._opened.items()]
        except OSError:
            return False
        return all(are_same) and not self.has_exited

    def start(self, request: Request) -> SpooledScript:
        data = pickle.dumps(request)
        if self._has_answered and not self.scripts and len(data) <= _PIPE_BYTES:  # it cannot block
            self._send(data)
        else:
            self._writer.submit(self._send, data)
        self._has_answered = False
        script = self.scripts[request.marker] = SpooledScript(self.folder / (request.marker + ATTEMPT_SUFFIX))
        return script

    def _send(self, data: bytes) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError):  # it has died, which its scripts' followers notice
            self._process.stdin.write(data)
            self._process.stdin.flush()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as news:
            for line in news:
                with contextlib.suppress(RuntimeError, ValueError):  # the loop has closed, or Python itself has spoken
                    self._loop.call_soon_threadsafe(self._heard, *json.loads(line))
        self._process.wait()
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._exited)

    def _heard(self, subject: str, problem: str) -> None:
        self._has_answered = True
        if not self.first_news.done():
            self.first_news.set_result((subject, problem))
        elif script := self.scripts.get(subject):
            script.wake(problem)

    def _exited(self) -> None:
        self.has_exited = True
        self._heard(READY, f"it ended with exit code {self._process.returncode}")
        for script in self.scripts.values():
            script.wake()
        shutil.rmtree(self.setup.scratch, ignore_errors=True)

    def dismiss(self) -> None:
        """To the supervisor, its executor has gone."""
        assert self._process.stdin
        self._writer.submit(self._process.stdin.close)
        self._writer.shutdown(wait=False)
        while self._opened:
            os.close(self._opened.popitem()[1])

    async def exit(self) -> None:
        await asyncio.to_thread(self._reader.join, _EXIT_SECONDS)


class Supervisors:
    """A supervisor is replaced, for new scripts, when there is something else to hide."""

    def __init__(self, settings: ConnectorSettings) -> None:
        self._settings = settings
        self._work_folder = settings.work_folder.resolve()
        self._folder = self._work_folder / SPOOL_FOLDER / (settings.server or secrets.token_hex(6))
        self._by_tenant: dict[str, SupervisorProcess] = {}
        self._replaced: list[SupervisorProcess] = []  # kept on until their scripts have ended
        self._can_confine = False  # once true, a later failure never leaves a script unconfined
        self._no_confinement = ""  # why the system offers none

    async def of(self, tenant: str) -> SupervisorProcess:
        """The tenant's supervisor, ready for a script. Raises TaskFailed."""
        while True:
            try:
                supervisor = self._current(tenant)
            except OSError as error:
                raise TaskFailed(f"cannot start the script's supervisor: {error}", "script_not_started") from None
            news, problem = await asyncio.shield(supervisor.first_news)
            if news == NO_CONFINEMENT and not self._can_confine:
                self._note_no_confinement(problem)
            elif problem:
                supervisor.has_exited = True
                raise TaskFailed(f"cannot start the script's supervisor: {problem}", "script_not_started")
            elif supervisor is self._by_tenant.get(tenant):
                self._can_confine |= supervisor.setup.covers is not None
                return supervisor

    def _note_no_confinement(self, cause: str) -> None:
        if not self._no_confinement:
            self._no_confinement = cause
            only = ". This server holds keys, so it runs only tenant default's" * self._settings.protection.holds_keys
            log.warning("scripts cannot be confined, as %s. They can reach this server's files%s", cause, only)

    def _covers(self, tenant: str) -> list[Cover] | None:
        protection = self._settings.protection
        if self._no_confinement and protection.holds_keys and tenant != DEFAULT_TENANT:
            raise TaskFailed(
                f"this server holds keys and cannot confine scripts, as {self._no_confinement}. It runs only those of "
                "tenant default. Give this tenant a pool on a server that has only the executor role",
                "script_not_started",
            )
        if self._no_confinement or (protection.unconfined_scripts and tenant == DEFAULT_TENANT):
            return None
        return protection.covers(self._work_folder, tenant)

    def _current(self, tenant: str) -> SupervisorProcess:
        covers, settings = self._covers(tenant), self._settings
        for idle in [each for each in self._replaced if not each.scripts]:
            self._replaced.remove(idle)
            idle.dismiss()
        if supervisor := self._by_tenant.get(tenant):
            if supervisor.setup.covers == covers and supervisor.is_current():
                return supervisor
            self._replaced.append(self._by_tenant.pop(tenant))
        runs = settings.make_runs_folder(tenant).resolve()
        for folder in (self._folder.parent, self._folder, self._work_folder / TENANTS_FOLDER):
            folder.mkdir(0o700, exist_ok=True)
        name = secrets.token_hex(8)
        scratch = runs / scratch_name(name)
        protection, read_only = settings.protection, [] if covers is None else read_only_paths()
        writable = [self._work_folder, *filter(None, [protection.data_folder])]
        setup = Setup(
            self._folder.parent, scratch, covers, protection.run_as, settings.scripts_outlive, read_only, writable
        )
        supervisor = self._by_tenant[tenant] = SupervisorProcess(self._folder / name, setup)
        return supervisor

    async def close(self) -> None:
        supervisors, self._by_tenant, self._replaced = [*self._by_tenant.values(), *self._replaced], {}, []
        for supervisor in supervisors:
            supervisor.dismiss()
        await asyncio.gather(*(supervisor.exit() for supervisor in supervisors if not supervisor.scripts))
        if not self._settings.server:  # no executor keeps the spool
            shutil.rmtree(self._folder, ignore_errors=True)
