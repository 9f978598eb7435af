"""Rows among a file's data that belong to a header: its further rows, a rule under it, and its repeats."""

import re
from collections.abc import Iterable, Iterator

import pyarrow.compute as pc

from batonflow.connectors.load.batches import Batch, Cells, is_among, texts
from batonflow.connectors.load.layout import folded
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

# What people call columns and their types, for a second header whose look is that of the data below it.
_TITLE = re.compile(
    r"(?i)(.*[ _])?(name|code|id|no\.?|number|type|date|description|remarks?|comments?|notes?|status|currency|city|"
    r"country|address|category|amount|quantity|string|text|required|optional|n?(var)?char2?(\(\d+\))?)"
    r"|.{0,6}(名称|简称|姓名|代码|编码|编号|序号|账号|类型|类别|日期|备注|说明|状态|币种|城市|地址|部门|金额|数量)"
)
_NO_VALUE = re.compile(r"(?i)n/?a|nan|null|none|\\N|-?inf(inity)?|\W*")


def may_be_header() -> str:
    return say(
        "it may be a second row of the header. Set `header_rows` to the number of rows that the header has, or to 1 "
        "to load it"
    )


def without_headers(batches: Iterable[Batch], header: Cells, header_rows: int | None) -> Iterator[Batch]:
    """And without empty rows."""
    headers, is_first = [header], bool(header)
    for batch in batches:
        batch = batch.without_empty_rows()
        while is_first and len(batch):
            row = batch.row(0)
            is_rule = all(re.fullmatch(r"\s*-{2,}\s*", cell or "") for cell in row)  # as sqlcmd and SQL*Plus draw
            if is_rule or len(headers) < (header_rows or 1):
                headers.append(row)
                batch = _without(batch, [batch.line(0)])
                continue
            is_first = False
            if header_rows is None and _is_second_header(batch, header):
                batch.faults[batch.line(0)] = may_be_header()
        for each in headers:
            batch = _without_repeats(batch, each)
        yield batch


def _is_second_header(batch: Batch, header: Cells) -> bool:
    """Whether the first row has only titles, or only words where the rows below have another kind of text."""
    cells = {at: cell.strip() for at, cell in enumerate(batch.row(0)) if cell and not _NO_VALUE.fullmatch(cell.strip())}
    below = {at: batch.columns[at][1:].drop_null() for at in cells}

    def share(at: int, pattern: str) -> float:
        return pc.match_substring_regex(below[at], pattern).true_count / len(below[at]) if len(below[at]) > 1 else -1

    titles = [at for at, cell in cells.items() if _TITLE.fullmatch(cell) or folded(cell) == folded(header[at])]
    if len(titles) > 1 and len(titles) * 2 > len(cells) and all(share(at, _TITLE.pattern) < 0.5 for at in titles):
        return True
    if len(header) < 2 or not cells or any(re.search(r"\d", cell) for cell in cells.values()):
        return False
    in_other_script = [share(at, "[^ -~]") == cell.isascii() for at, cell in cells.items()]
    is_unlike = any(share(at, r"\d") == 1 for at in cells) or (len(cells) > 1 and all(in_other_script))
    return is_unlike or bool(titles and any(in_other_script))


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
