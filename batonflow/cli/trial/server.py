"""The throwaway server. It runs on a thread, and the command talks to it as it would to any other."""

import contextlib
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from anyio.from_thread import BlockingPortal, start_blocking_portal

from batonflow.cli.endpoint import Endpoint
from batonflow.cli.output import say
from batonflow.server import Server
from engine.plan import Plan
from schemas.names import DEFAULT_TENANT
from schemas.settings import Settings


@dataclass(frozen=True)
class TrialServer:
    endpoint: Endpoint
    work_folder: Path
    _server: Server
    _portal: BlockingPortal

    @property
    def timezone(self) -> str:
        assert self._server.services
        return self._server.services.settings.timezone

    def plan(self, job: str, version: int = 1) -> Plan:
        """The very object that the server runs."""
        assert self._server.services
        return self._portal.call(self._server.services.plans.get, DEFAULT_TENANT, job, version)


@contextlib.contextmanager
def trial_server(pools: tuple[str, ...]) -> Iterator[TrialServer]:
    """Leaving it stops every task at once."""
    with (
        _work_folder() as work_folder,
        tempfile.TemporaryDirectory(prefix="batonflow-") as data,
        start_blocking_portal(backend_options={"use_uvloop": sys.platform != "win32"}) as portal,
    ):
        token = secrets.token_urlsafe(32)
        server = Server(
            Settings(
                data=Path(data),
                listen="127.0.0.1:0",
                pools=(*Settings.pools, *pools),
                token=token,
                secret_key=secrets.token_urlsafe(32),
                partitions=1,
                grace=0,
                work_folder=work_folder,
            )
        )
        serving, _ = portal.start_task(server.run)
        try:
            assert server.url
            yield TrialServer(Endpoint(server.url, token), work_folder, server, portal)
        finally:
            portal.call(server.stop)
            serving.result()


@contextlib.contextmanager
def _work_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="batonflow-files-")).resolve()
    try:
        yield folder
    finally:
        used = [
            run for run in folder.iterdir() if not run.name.startswith(".") and (run.is_file() or any(run.iterdir()))
        ]
        for run in used:
            say(f"The files that the run wrote are in {run}", err=True)
        if not used:
            shutil.rmtree(folder, ignore_errors=True)
