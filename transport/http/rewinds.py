"""Which files a rerun starts with, and whether they can still be had."""

import contextlib

from batonflow.engine.forks import may_touch_files
from batonflow.engine.machine.files import plan_rewind
from batonflow.engine.machine.state import Run
from batonflow.schemas.errors import Conflict, Unavailable
from batonflow.schemas.files import FileRewind
from batonflow.schemas.messages.files import CheckRewind
from batonflow.services.app import App
from batonflow.storage.tables.loading import load_run
from batonflow.storage.tables.runs import read_journals


async def rewind_for(app: App, earlier: Run, repeated: set[int]) -> tuple[FileRewind | None, str | None]:
    """With the host that has the files. If no executor there answers, the rerun waits for one, and is checked then."""
    owner, folder = earlier, earlier.facts()["folder"]
    if folder != earlier.id:
        rows = (await read_journals(app.database, [folder])).get(folder)
        if not rows:
            raise Conflict(f"cannot rerun: run {folder}, whose files it needs, has been deleted")
        owner = await load_run(folder, rows, app.plans)
    rewind = plan_rewind(earlier, owner, repeated)
    if rewind is None:
        return None, None
    peers = app.router.peers.everyone()
    server = next((peer.server for peer in peers if "executor" in peer.roles and peer.host == owner.host), None)
    if server and any(may_touch_files(earlier.visits[visit].node) for visit in repeated):
        with contextlib.suppress(Unavailable):
            if problem := await app.router.ask(CheckRewind(rewind), 0, server):
                raise Conflict(f"cannot rerun: {problem}")
    return rewind, owner.host
