"""What an apply owes to earlier applies of its folder: the definitions that have left it, and its environment."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from batonflow.engine.plan import Plan
from batonflow.schemas.definitions import Bundle, Left
from batonflow.schemas.differences import Difference
from batonflow.schemas.errors import BadInput, Forbidden, Problem
from batonflow.schemas.sentences import say
from batonflow.services.context import Context
from batonflow.services.definitions.deleting import refuse_if_used, remove
from batonflow.services.definitions.kinds import JOBS, KINDS, SNIPPETS, DefinitionKind
from batonflow.services.definitions.live_runs import why_not_switch
from batonflow.services.definitions.permits import Permits, may_see
from batonflow.storage.catalog.catalog import Change, Definitions
from batonflow.storage.catalog.kinds import FLOW, JOB, Kind
from batonflow.storage.catalog.origins import ORIGIN, Origin, origin_name

_KINDS = {kind.stored.name: kind for kind in (*KINDS, SNIPPETS)}
Named = tuple[DefinitionKind[Any], str]


class Origins:
    """A definition belongs to the folder that applied it last, so one that has moved is not pruned from the old."""

    def __init__(self, ctx: Context, bundle: Bundle, stored: Definitions) -> None:
        self._ctx, self._tenant, self._bundle, self._stored = ctx, ctx.who.tenant, bundle, stored
        self._permits = Permits(ctx, stored)
        self._held = {origin_name(kind.stored, name): (kind, name) for kind, name in _held_by(bundle)}
        self._pruned: list[Named] = []
        self._left: list[Named] = []
        if bundle.source and not bundle.partial:
            for key in stored.names(ORIGIN, self._tenant):
                if key not in self._held and (origin := self._origin(key)) and origin.folder == bundle.source.folder:
                    kind_name, _, name = key.partition("/")
                    if (kind := _KINDS.get(kind_name)) and self._is_there(kind, name):
                        self._left.append((kind, name))

    def _origin(self, key: str) -> Origin | None:
        return self._stored.get_if_readable(ORIGIN, self._tenant, key)

    def _is_there(self, kind: DefinitionKind[Any], name: str) -> bool:
        found = self._stored.get_if_readable(kind.stored, self._tenant, name)
        return found is not None and may_see(self._ctx, kind.stored, name)

    def _is_callers(self, kind: DefinitionKind[Any], name: str) -> bool:
        if kind is JOBS:
            return may_see(self._ctx, JOB, name, "author")
        try:
            self._permits.check_deletion(kind.stored, name)
        except Forbidden:
            return False
        return True

    def left(self) -> list[Left]:
        return [Left(kind.stored.name, name) for kind, name in self._left]

    def environment_problems(self, *, dry_run: bool) -> Iterator[Problem]:
        """An --env that is forgotten would point a server at another environment's systems."""
        if (source := self._bundle.source) is None or source.env == "":
            return
        origins = filter(None, map(self._origin, self._held))
        other = next((each.env for each in origins if each.env and each.env != source.env and self._is_ours(each)), "")
        if other and source.env:
            cause = say("these definitions were last applied with --env {env}", env=other)
            yield Problem(cause, severity="warning")
        elif other:
            cause = say("these definitions were last applied with --env {env}. Give that again, or --no-env", env=other)
            yield Problem(cause, severity="warning" if dry_run else "error")

    async def live_run_problems(self, changed: Collection[tuple[Kind[Any], str]], *, dry_run: bool) -> list[Problem]:
        if (source := self._bundle.source) is None:
            return []
        switched = {}
        for key, (kind, name) in self._held.items():
            if (origin := self._origin(key)) and origin.env != (source.env or ""):
                is_changed = (kind.stored, name) in changed or (kind is JOBS and (FLOW, name) in changed)
                if is_changed or (self._is_ours(origin) and self._is_callers(kind, name)):
                    switched[key] = origin
        cause = await why_not_switch(self._ctx, self._stored, switched)
        return [Problem(cause, severity="warning" if dry_run else "error")] if cause else []

    def _is_ours(self, origin: Origin) -> bool:
        """It came from this folder, or from one around it."""
        return bool(self._bundle.source and f"{self._bundle.source.folder}/".startswith(f"{origin.folder}/"))

    async def prune(self, plans: Mapping[str, Plan]) -> list[Difference]:
        """Checks that what has left can be deleted. `write` then deletes it."""
        if self._bundle.source is None or self._bundle.partial:
            raise BadInput(say("only a whole folder can be pruned"))
        for kind, name in self._left:
            if not self._is_callers(kind, name):
                raise Forbidden(
                    say("you may not change the {kind} named {name}", kind=say(kind.stored.name), name=name)
                )
        if self._left:
            leaving = {(kind.stored, name) for kind, name in self._left}
            await refuse_if_used(self._ctx, self._stored, leaving, self._bundle, plans)
        self._pruned, self._left = self._left, []
        return [Difference(kind.stored.name, name, "delete", []) for kind, name in self._pruned]

    def write(self, change: Change) -> None:
        """Call it once the bundle is in the change."""
        for kind, name in self._pruned:
            remove(self._ctx, change, kind, name)
        if (source := self._bundle.source) is None:
            return
        for key, (kind, name) in self._held.items():
            before = self._origin(key)
            # A part of a folder takes nothing from the whole, and a lone file is no folder.
            folder = before.folder if before and (self._bundle.partial or self._is_ours(before)) else source.folder
            after = Origin(folder, source.env or "")
            is_changed = change.bodies.get((kind.stored.name, self._tenant, name)) is not None
            if after != before and (is_changed or self._is_callers(kind, name)):
                change.put(ORIGIN, self._tenant, key, after)


def _held_by(bundle: Bundle) -> Iterator[Named]:
    for kind in _KINDS.values():
        yield from ((kind, name) for name in getattr(bundle, kind.section))
    yield from ((JOBS, name) for name in bundle.flows)
