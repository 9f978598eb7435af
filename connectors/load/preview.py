"""A sample file's first rows as they would be stored. It only reads the table's definition."""

import asyncio
import io

from batonflow.connectors.base import PathCheck, TaskFailed
from batonflow.connectors.load.converting import Conversion
from batonflow.connectors.load.layout import Layout, UnmatchedHeader, folded
from batonflow.connectors.load.sources import sources_in
from batonflow.connectors.load.sources.archives import naming
from batonflow.connectors.load.targets import target_for
from batonflow.connectors.load.targets.base import Target
from batonflow.connectors.sql.pool import Pool, cause_of
from batonflow.schemas.connections import Connection
from batonflow.schemas.errors import BadInput
from batonflow.schemas.load_preview import LoadPreview, PreviewColumn
from batonflow.schemas.nodes.load import LoadInputs
from batonflow.schemas.sentences import keep_wording

_ROWS, _LONGEST_CELL = 20, 200


async def preview(
    connection: Connection, inputs: LoadInputs, zone: str, name: str, content: bytes, check_path: PathCheck
) -> LoadPreview:
    pool = Pool(connection, check_path)
    try:
        session = await pool.begin("read", zone)
        try:
            target = target_for(session, inputs)
            columns = await target.describe()
        finally:
            pool.release(session, healthy=False)
    except Exception as error:
        raise TaskFailed(cause_of(error, connection)) from None
    shown = LoadPreview([PreviewColumn(column.name, column.declared) for column in columns])
    try:
        await asyncio.to_thread(_read, shown, Layout(columns, inputs), target, name, content)
    except BadInput as error:
        shown.problem = shown.problem or str(error)
        if isinstance(error, UnmatchedHeader):
            _suggest(shown, [each.strip() for each in error.header if each])
    keep_wording(shown)
    return shown


def _read(shown: LoadPreview, layout: Layout, target: Target, name: str, content: bytes) -> None:
    sources = sources_in(name, io.BytesIO(content), layout, shown.notes.append)
    source = next(sources)
    if not layout.ranges():
        shown.fields = [(each or "").strip() or str(at) for at, each in enumerate(source.header, 1)]
        positions = {column.name: at for column, at in source.fields.items()}
        shown.fields = shown.fields or [str(at + 1) for at in range(max(positions.values(), default=-1) + 1)]
        for column in shown.columns:
            column.field = shown.fields[positions[column.name]] if column.name in positions else None
    with naming(source.name):
        for batch in Conversion(source, layout, target, shown.notes.append).batches():
            for index in range(min(len(batch.lines), _ROWS - len(shown.rows))):
                cells = {column.name: each[index].as_py() for column, each in batch.stored.items()}
                shown.rows.append({name: cell and cell[:_LONGEST_CELL] for name, cell in cells.items()})
            if batch.rejected:
                shown.problem = batch.rejected[0].sentence()
            if len(shown.rows) == _ROWS or shown.problem:
                return


def _suggest(shown: LoadPreview, header: list[str]) -> None:
    shown.fields = header
    for column in shown.columns:
        column.field = next((name for name in header if folded(name) == folded(column.name)), None)
