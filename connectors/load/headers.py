"""Rows among a file's data that belong to a header: its repeats in joined files, and a rule drawn under it."""

import re
from collections.abc import Iterable, Iterator

import pyarrow.compute as pc

from batonflow.connectors.load.batches import Batch, Cells, is_among, texts
from batonflow.connectors.load.layout import folded
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say


def without_headers(batches: Iterable[Batch], header: Cells) -> Iterator[Batch]:
    """And without empty rows."""
    is_first = bool(header)
    for batch in batches:
        batch = batch.without_empty_rows()
        if is_first and len(batch):
            is_first = False
            if all(re.fullmatch(r"\s*-{2,}\s*", cell or "") for cell in batch.row(0)):  # as sqlcmd and SQL*Plus draw
                batch = _without(batch, [batch.line(0)])
        yield _without_repeats(batch, header)


def _without_repeats(batch: Batch, header: Cells) -> Batch:
    named = [(at, name.strip()) for at, name in enumerate(header) if name]
    if len(named) < 2:
        return batch
    spellings = {each for _, name in named for each in (name, name.lower(), name.upper(), name.title())}
    spellings |= {f"\ufeff{quote}{name}{quote}" for name in spellings for quote in ("", '"')}
    for at, _ in named[:2]:
        found = pc.is_in(batch.columns[at], texts([header[at], *spellings]))
        if not found.true_count:
            return batch
    suspects, names, repeats = batch.where(found), _names(header), []
    for index in range(len(suspects)):
        if (cells := _names(suspects.row(index))) == names:
            repeats.append(suspects.line(index))
        elif sorted(cells) == sorted(names):
            raise BadInput(
                say(
                    "line {line} is a header with its columns in another order. Load each part as a file of its own",
                    line=suspects.line(index),
                )
            )
    return _without(batch, repeats)


def _names(cells: Cells) -> list[str]:
    return [folded(cell).strip('"') for cell in cells]


def _without(batch: Batch, lines: list[int]) -> Batch:
    return batch.where(pc.invert(is_among(batch.lines, lines)))
