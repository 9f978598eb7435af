"""A held change of the catalog: how it is shown and stored, and how it is written once it is approved."""

import asyncio
import functools
from typing import Any

from batonflow.engine.differences import action_of, changed_fields
from batonflow.schemas.access import Role
from batonflow.schemas.changes import Content, Edit, Reach, Rows
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.differences import Difference, FieldChange
from batonflow.schemas.errors import BadInput, Conflict
from batonflow.schemas.names import ROOT_PROJECT
from batonflow.schemas.sentences import say
from batonflow.schemas.values import decode_json, encode_json
from batonflow.services.access.records import TOKEN, USER
from batonflow.services.app import App
from batonflow.services.context import Context
from batonflow.services.definitions.checks import refuse_errors
from batonflow.services.definitions.deleting import refuse_if_used
from batonflow.services.definitions.differences import definition_difference, flow_difference, snippet_difference
from batonflow.services.definitions.kinds import KINDS
from batonflow.services.definitions.live_runs import why_not_switch
from batonflow.services.definitions.references import compile_flows
from batonflow.services.definitions.validation import problems_in
from batonflow.services.four_eyes import Touched, is_shown
from batonflow.storage.catalog.catalog import Change
from batonflow.storage.catalog.drafts import DRAFT
from batonflow.storage.catalog.flows import FLOW_TABLE, read_xml
from batonflow.storage.catalog.kinds import FLOW, JOB, SNIPPET, SNIPPET_VERSION, Kind
from batonflow.storage.catalog.origins import ORIGIN
from batonflow.storage.catalog.snippets import EDITION, add_version, split_reference
from batonflow.storage.catalog.tenants import SITE
from batonflow.storage.databases.database import Batch, Table

_DEFINITION_KINDS = {kind.stored: kind for kind in KINDS}


class Outdated(Conflict):
    """What the change was made against is gone, so it can never be approved."""


def content_of(touched: list[Touched], batch: Batch) -> Content:
    edits = [Edit(it.kind.name, it.tenant, it.name, _encoded(it.before), _encoded(it.after)) for it in touched]
    rows = [
        Rows(table.name, tuple(table.columns.items()), table.key_size, mode, list(map(tuple, rows)))
        for table, mode, rows in batch.writes()
    ]
    return Content(edits, rows)


def timeless(content: Content) -> list[Edit]:
    """The edits that are the same whenever a change is asked for."""
    timed = (SNIPPET_VERSION.name, EDITION.name)
    return [edit for edit in content.edits if Kind.named[edit.kind].audited and edit.kind not in timed]


def _encoded(body: Any) -> bytes | None:
    return None if body is None else encode_json(body)


def _touched(edit: Edit) -> Touched:
    kind = Kind.named[edit.kind]
    return Touched(kind, edit.tenant, edit.name, *(body and kind.decode(body) for body in (edit.before, edit.after)))


def diagrams_in(content: Content) -> dict[str, bytes]:
    return {row[1]: row[3] for rows in content.rows if rows.table == FLOW_TABLE.name for row in rows.rows}


def reach_of(touched: list[Touched], role: Role) -> Reach:
    reach = Reach(role)
    for it in filter(is_shown, touched):
        bodies = [body for body in (it.before, it.after) if body is not None]
        if it.kind in (JOB, FLOW):
            reach.jobs |= {it.name} if it.before else set()
            reach.projects |= {body.project or ROOT_PROJECT for body in bodies if it.kind is JOB}
        elif all(getattr(body, "project", None) for body in bodies):
            reach.projects |= {body.project for body in bodies}
        else:
            reach.whole_tenant = True
    created = {it.name for it in touched if it.kind is JOB and it.before is None}
    reach.jobs |= {it.name for it in touched if it.kind is FLOW} - created
    return reach


async def differences_of(app: App, touched: list[Touched], content: Content) -> list[Difference]:
    """No secret or password's hash is in them."""
    differences, diagrams = [], diagrams_in(content)
    versions = {it.name: it.after for it in touched if it.kind is SNIPPET_VERSION}
    for it in filter(is_shown, touched):
        if it.kind in _DEFINITION_KINDS:
            differences.append(definition_difference(_DEFINITION_KINDS[it.kind], it.name, it.before, it.after))
        elif it.kind is FLOW:
            before = it.before and await read_xml(app.database, it.tenant, it.name, it.before.version)
            differences.append(await flow_difference(it.name, before, it.after and diagrams[it.name]))
        elif it.kind is SNIPPET_VERSION and it.after:
            name = split_reference(it.name)[0]
            last = f"{name}@{it.after.version - 1}"
            earlier = versions.get(last) or app.catalog.get(SNIPPET_VERSION, it.tenant, last)
            differences.append(snippet_difference(name, earlier.text if earlier else None, it.after.text))
        elif it.kind not in (SNIPPET_VERSION, EDITION) and not (it.kind is SNIPPET and it.after):
            differences.append(_other_difference(it))
    return differences


def _other_difference(it: Touched) -> Difference:
    before, after = (decode_json(encode_json(body)) or {} for body in (it.before, it.after))
    fields = [
        FieldChange("password", each.before and "(secret)", each.after and "(new secret)")
        if each.field == "password_hash"
        else each
        for each in changed_fields(before, after)
        if each.before is not None or each.after not in ("", [])
    ]
    return Difference(it.kind.name, it.name, action_of(it.before, it.after), fields)


async def write_edits(ctx: Context, change: Change, content: Content) -> None:
    """Exactly what was shown, or nothing: it must still start from the same definitions, and still be valid."""
    app, touched = ctx.app, list(map(_touched, content.edits))
    for it in touched:
        if (is_shown(it) and it.kind is not EDITION) or it.kind is DRAFT:
            now = change.get_if_readable(it.kind, it.tenant, it.name)
            if _opened(app, it.kind, now) != _opened(app, it.kind, it.before):
                raise Outdated(
                    say(
                        "{kind} {name} has changed since this change was made. Make the change again",
                        kind=say(it.kind.name),
                        name=it.name,
                    )
                )
    for it in touched:
        _write(change, it)
    for rows in content.rows:
        change.batch.add(_table(rows.table, rows.columns, rows.key_size), rows.mode, list(rows.rows))
    await _check_still_valid(ctx, change, touched, content)


@functools.cache
def _table(name: str, columns: tuple[tuple[str, Any], ...], key_size: int) -> Table:
    return Table(name, dict(columns), key_size)


def _opened(app: App, kind: Kind[Any], body: Any) -> bytes:
    """A key rotation changes how secrets are stored, and not what they are."""
    if body is not None and kind in _DEFINITION_KINDS:
        body = _DEFINITION_KINDS[kind].map_secrets(body, lambda _, sealed: sealed and app.vault.unseal(sealed))
    return encode_json(body)


def _write(change: Change, it: Touched) -> None:
    if it.after is None:
        change.delete(it.kind, it.tenant, it.name)
        for id, token in change.by_name(TOKEN, SITE).items() if it.kind is USER else ():
            if token.user == it.name:  # it was made while the change waited
                change.delete(TOKEN, SITE, id)
    elif it.kind is SNIPPET_VERSION:  # other snippets may have taken its edition
        new = it.after
        add_version(change, it.tenant, split_reference(it.name)[0], new.text, new.created_by, new.created_at)
    elif it.kind not in (SNIPPET, EDITION) and _encoded(it.before) != _encoded(it.after):
        change.put(it.kind, it.tenant, it.name, it.after)


async def _check_still_valid(ctx: Context, change: Change, touched: list[Touched], content: Content) -> None:
    """What it refers to may have been deleted meanwhile, what it deletes may have come into use, and runs begun."""
    sections: dict[str, Any] = {
        kind.section: {it.name: kind.redacted(it.after) for it in touched if it.kind is kind.stored and it.after}
        for kind in KINDS
    }
    bundle = Bundle(flows=diagrams_in(content), **sections)
    plans, problems = await asyncio.to_thread(compile_flows, bundle)
    for found in problems_in(bundle, plans, change, ctx.who.tenant, ctx.app.settings.timezone):
        problems += found
        await asyncio.sleep(0)
    try:
        refuse_errors(problems)
    except BadInput as error:
        raise Conflict(say("the change is no longer valid: {error}", error=error)) from None
    moved = (it for it in touched if it.kind is ORIGIN and it.before and it.after)
    if cause := await why_not_switch(
        ctx, change, {it.name: it.before for it in moved if it.before.env != it.after.env}
    ):
        raise Conflict(cause)
    if deleted := {(it.kind, it.name) for it in touched if it.after is None and is_shown(it)}:
        await refuse_if_used(ctx, change, deleted, new_plans=plans)
