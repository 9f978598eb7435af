"""The throwaway server. It runs on a thread, and the command talks to it as it would to any other."""

import contextlib
import functools
import logging
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal

from batonflow.cli.endpoint import Endpoint
from batonflow.cli.output import say
from batonflow.cli.trial.scripts import also_find_scripts
from batonflow.engine.plan import Plan
from batonflow.schemas.files import HISTORY_SUFFIX
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.settings import Settings
from batonflow.server import Server
from batonflow.storage.databases.database import Database
from batonflow.storage.vault import Vault


@dataclass(frozen=True)
class TrialServer:
    """The embedded server that lasts for one `batonflow run`."""

    endpoint: Endpoint
    timezone: str
    plan: Callable[[str, int], Plan]  # of a job's version


class _Throwaway(Server):
    async def open_vault(self, database: Database) -> Vault:
        """Its key is never stored, which also spares the time that wrapping one takes."""
        return Vault(secrets.token_bytes(32))


class _ServerErrors(logging.Handler):
    """Anything milder, such as an alert, only repeats what the progress shows."""

    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record), err=True)


@contextlib.contextmanager
def trial_server(script_folders: Callable[[str], list[Path]], **settings: Any) -> Iterator[TrialServer]:
    """Leaving it stops every task at once."""
    logging.basicConfig(handlers=[_ServerErrors(logging.ERROR)], format="batonflow: %(message)s")
    with (
        _work_folder() as work_folder,
        tempfile.TemporaryDirectory(prefix="batonflow-") as data,
        start_blocking_portal(backend_options={"use_uvloop": sys.platform != "win32"}) as portal,
    ):
        token = secrets.token_urlsafe(32)
        server = _Throwaway(
            Settings(
                data=Path(data),
                listen="127.0.0.1:0",
                token=token,
                secret_key=secrets.token_urlsafe(32),
                partitions=1,
                grace=0,
                stop_scripts=True,
                unconfined_scripts=True,
                work_folder=work_folder,
                **settings,
            )
        )
        serving, _ = portal.start_task(server.run)
        try:
            assert server.url and server.executor and server.app
            portal.call(also_find_scripts, server.executor.connectors, script_folders)
            plan = functools.partial(portal.call, server.app.plans.get, DEFAULT_TENANT)
            yield TrialServer(Endpoint(server.url, token), server.app.settings.timezone, plan)
        finally:
            portal.call(server.stop)
            serving.result()


@contextlib.contextmanager
def _work_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="batonflow-files-")).resolve()
    try:
        yield folder
    finally:
        for history in folder.glob(f"*{HISTORY_SUFFIX}"):
            shutil.rmtree(history, ignore_errors=True)
        used = [
            run for run in folder.iterdir() if not run.name.startswith(".") and (run.is_file() or any(run.iterdir()))
        ]
        for run in used:
            say(f"The files that the run wrote are in {run}", err=True)
        if not used:
            shutil.rmtree(folder, ignore_errors=True)
