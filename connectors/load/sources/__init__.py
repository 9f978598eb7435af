"""The formats that a load reads. Each turns a stream into a `Source`."""

from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import BinaryIO

from batonflow.connectors.load.layout import Layout, Source
from batonflow.connectors.load.sources.archives import naming, unpacked
from batonflow.connectors.load.sources.dbf import read_dbf
from batonflow.connectors.load.sources.delimited import read_delimited
from batonflow.connectors.load.sources.fixed_width import read_fixed_width
from batonflow.connectors.load.sources.workbook import read_workbook
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say


def sources_in(name: str, file: BinaryIO, layout: Layout, note: Callable[[str], None]) -> Iterator[Source]:
    """One for a plain file, and one for each file in an archive. `note` writes to the node's log."""
    for inner, stream in unpacked(name, file):
        with naming(inner):
            suffix = PurePosixPath(inner.lower().removesuffix(".gz")).suffix
            if suffix in (".xls", ".xlsb", ".ods", ".zip"):
                raise BadInput(say("a {suffix} file cannot be read here. Save it as .xlsx or .csv", suffix=suffix))
            if suffix in (".xlsx", ".xlsm"):
                source = read_workbook(inner, stream, layout, note)
            elif suffix == ".dbf":
                source = read_dbf(inner, stream, layout, note)
            else:
                source = (read_fixed_width if layout.ranges() else read_delimited)(inner, stream, layout, note)
        yield source
