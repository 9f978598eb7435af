"""An executor removes the folders of runs that retention has deleted."""

import asyncio
import contextlib
import os
import shutil
from pathlib import Path

from batonflow.engine.names import is_run_id
from batonflow.schemas.errors import Refusal
from batonflow.schemas.files import HISTORY_SUFFIX
from batonflow.schemas.messages.files import FindDeleted
from batonflow.services.clock import Clock
from batonflow.services.messaging.router import Router

_FIRST_SWEEP_MS = 600_000
_SWEEP_EVERY_MS = 3_600_000
_FOLDERS_AT_A_TIME = 500


async def sweep_folders(work_folder: Path, router: Router, clock: Clock) -> None:
    sweep_at = clock.now() + _FIRST_SWEEP_MS
    while True:
        await clock.reach(sweep_at)
        sweep_at = clock.now() + _SWEEP_EVERY_MS
        with contextlib.suppress(Refusal, OSError):
            await _sweep(work_folder, router)


async def _sweep(work_folder: Path, router: Router) -> None:
    listed = await asyncio.to_thread(os.listdir, work_folder)
    names = sorted(filter(is_run_id, {name.removesuffix(HISTORY_SUFFIX) for name in listed}))
    for start in range(0, len(names), _FOLDERS_AT_A_TIME):
        asked = names[start : start + _FOLDERS_AT_A_TIME]
        for name in set(asked).intersection(await router.ask(FindDeleted(asked))):
            for folder in (name, name + HISTORY_SUFFIX):
                await asyncio.to_thread(shutil.rmtree, work_folder / folder, ignore_errors=True)
