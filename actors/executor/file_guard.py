"""Keeps a pass of a loop from sending, or writing over, another pass's file."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from batonflow.schemas.files import Lane
from batonflow.storage.run_files.folder import contested
from batonflow.storage.run_files.versions import Versions, apart, are_rivals, is_contested


class FileGuard:
    """Tells a connector which files its task may send or write."""

    def __init__(self, versions: Versions, root: Path, lane: Lane, claim: Callable[[str], Awaitable[None]]) -> None:
        self.left_out: set[str] = set()
        self._versions = versions
        self._root = root
        self._lane = lane
        self._claim = claim

    async def will_write(self, file: Path) -> None:
        """Outside the run's folder a pass cannot have a file of its own, so it claims the name."""
        path = Path(os.path.normpath(file))
        if not path.is_relative_to(self._root) and any(split.kind != "branch" for split in self._lane):
            await self._claim(path.as_posix())

    def may_send(self, file: str, named: bool) -> bool:
        """A file that is `named` in full may be another branch's, but one that a pattern comes upon may not."""
        path = Path(os.path.normpath(file)).as_posix().removeprefix(f"{self._root.as_posix()}/")
        version = self._versions.read(path, apart(self._lane))
        loops = {split.group for split in self._lane if split.kind == "parallel"}
        shared = version and version.change.shared and any(split.group in loops for split in version.record.place.lane)
        if is_contested(version) or shared:
            raise contested(path)
        record = version.record if version else self._versions.claims.get(path)
        if record is None:
            return True
        passes = {split.group: split.member for split in self._lane if split.kind == "sequential"}
        earlier = any(split.member < passes.get(split.group, 0) for split in record.place.lane)
        branches = {split.group: split.member for split in self._lane if split.kind in ("branch", "called")}
        beside = not named and any(
            split.member != branches.get(split.group, split.member) for split in record.place.lane
        )
        if earlier or beside or record.of_earlier_pass or (not version and are_rivals(record.place.lane, self._lane)):
            self.left_out.add(path)
            return False
        return True
