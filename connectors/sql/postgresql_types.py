"""PostgreSQL's types, exchanged as text wherever asyncpg's binary form would change or refuse a value."""

import dataclasses
import datetime
import functools
import re
from collections.abc import Callable
from decimal import Decimal
from types import SimpleNamespace
from typing import Any, NamedTuple

import asyncpg

from batonflow.engine.sql.conversion import ColumnType, column_type
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import decode_json

# asyncpg would turn 9999-12-31 into infinity, a month into 30 days, 10000 into 1E+4, a real 0.1 into 0.10000000149,
# and the others into objects that no variable can hold.
_AS_TEXT = """date timestamp timestamptz interval numeric float4 time timetz inet cidr bit varbit point line lseg box
    path polygon circle tid pg_lsn txid_snapshot pg_snapshot"""
_BEYOND_PYTHON = re.compile(r"(?i:[+-]?infinity)|\d{5,7}-\d\d-\d\d(?: [\d:.+-]+)?|\d{4}-\d\d-\d\d(?: [\d:.+-]+)? BC")
_NOT_FINITE = re.compile(r"NaN|-?Infinity")
_VERBATIM = dict.fromkeys(("date", "timestamp", "timestamptz"), _BEYOND_PYTHON)
_VERBATIM |= dict.fromkeys(("decimal", "float"), _NOT_FINITE)
_CHAR, _FIRST_USER_TYPE = 18, 16_384
_DESCRIPTION = """
    select typname::text, typbasetype, format_type(typbasetype, typtypmod),
        case when typinput = 'array_in'::regproc then typelem end,
        (select typdelim::text from pg_type element where element.oid = t.typelem), typrelid
    from pg_type t where oid = $1
"""
_FIELDS = """
    select attname::text, atttypid, format_type(atttypid, atttypmod) from pg_attribute
    where attrelid = $1 and attnum > 0 and not attisdropped order by attnum
"""
_ARRAY_TOKEN = r'"((?:[^"\\]|\\.)*+)"|[{{}}]|[^{{}}{}]+'
_FIELD = re.compile(r'(?:"((?:[^"\\]|\\.|"")*+)"|([^,)]*))[,)]', re.DOTALL)
_ESCAPED = re.compile(r'[\\"](.)', re.DOTALL)


class TextType(NamedTuple):
    """How values of one type are read from text and written as text."""

    column: ColumnType
    read: Callable[[str], Any]
    write: Callable[[Any], str]
    has_fields: bool = False


class TypedConnection(asyncpg.Connection):
    """Learns each array, enum, domain, range and composite type when a statement first uses it."""

    _types: dict[int, TextType]

    async def set_codecs(self) -> None:
        self._types = {}
        for name in _AS_TEXT.split():
            plain = _scalar(name)
            await self.set_type_codec(name, schema="pg_catalog", encoder=plain.write, decoder=plain.read)
        # By name, asyncpg would take "char" for char(n).
        self._settings().add_python_codec(_CHAR, "char", "", [], "scalar", str, str, "text")

    def type_of(self, parameter: Any) -> ColumnType:
        return (self._types.get(parameter.oid) or _scalar(parameter.name)).column

    def forget_composites(self) -> None:
        """Their fields may have been altered since."""
        for oid in [oid for oid, known in self._types.items() if known.has_fields]:
            del self._types[oid]
            self._settings().remove_python_codec(oid, "", "")

    def _settings(self) -> Any:
        return self.get_settings()

    async def _introspect_types(self, typeoids: set[int], timeout: float | None) -> Any:
        """Replaces asyncpg's own, which refuses a range or composite if one of its parts is exchanged as text."""
        for oid in typeoids:
            name, found = await self.describe(oid)
            self._types[oid] = found
            self._settings().add_python_codec(oid, name, "", [], "scalar", found.write, found.read, "text")
        return [], SimpleNamespace(name="")  # the unnamed statement has been replaced, and must be prepared again

    async def describe(self, oid: int, declared: str = "") -> tuple[str, TextType]:
        [(name, base, base_declared, element, delimiter, relation)] = await self.fetch(_DESCRIPTION, oid)
        if base:
            return name, (await self.describe(base, base_declared))[1]
        if element:
            return name, _array((await self.describe(element, declared))[1], delimiter)
        if relation:
            fields = await self.fetch(_FIELDS, relation)
            return name, _composite({field: (await self.describe(*rest))[1] for field, *rest in fields})
        plain = _scalar(name if oid < _FIRST_USER_TYPE else "text")
        if (scale := column_type(declared).scale) is not None:
            plain = plain._replace(column=dataclasses.replace(plain.column, scale=scale))
        return name, plain


@functools.cache
def _scalar(name: str) -> TextType:
    column = ColumnType("money", scale=2) if name == "money" else column_type(name, otherwise="text")
    read = float if name == "float8" else _READERS.get(column.kind, str)
    return TextType(dataclasses.replace(column, verbatim=_VERBATIM.get(column.kind)), read, _write_scalar)


def _write_scalar(value: Any) -> str:
    return "\\x" + value.hex() if isinstance(value, bytes) else str(value)


def _or_as_text(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            return parse(text)
        except ValueError:  # infinity, or a year outside 1 to 9999
            return text

    return read


def _read_bytes(text: str) -> bytes:
    if not text.startswith("\\x"):
        raise BadInput("binary inside an array or composite needs: set bytea_output = hex")
    return bytes.fromhex(text[2:])


_READERS: dict[str, Callable[[str], Any]] = {
    "integer": int,
    "decimal": Decimal,
    "float": Decimal,
    "boolean": "t".__eq__,
    "date": _or_as_text(datetime.date.fromisoformat),
    "timestamp": _or_as_text(datetime.datetime.fromisoformat),
    "timestamptz": _or_as_text(datetime.datetime.fromisoformat),
    "binary": _read_bytes,
    "json": decode_json,
}


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _array(element: TextType, delimiter: str) -> TextType:
    tokens = re.compile(_ARRAY_TOKEN.format(re.escape(delimiter)), re.DOTALL)

    def read(text: str) -> Any:
        open_lists: list[list[Any]] = [[]]
        for token in tokens.finditer(text, text.index("{")):
            if token[1] is not None:
                open_lists[-1].append(element.read(_ESCAPED.sub(r"\1", token[1])))
            elif token[0] == "{":
                open_lists.append([])
            elif token[0] == "}":
                closed = open_lists.pop()
                open_lists[-1].append(closed)
            else:
                open_lists[-1].append(None if token[0] == "NULL" else element.read(token[0]))
        return open_lists[0][0]

    def write(items: list[Any]) -> str:
        return "{" + delimiter.join(map(write_item, items)) + "}"

    def write_item(item: Any) -> str:
        if isinstance(item, list) and not element.column.is_array:
            return write(item)
        return "NULL" if item is None else _quoted(element.write(item))

    return TextType(dataclasses.replace(element.column, is_array=True), read, write, element.has_fields)


def _composite(fields: dict[str, TextType]) -> TextType:
    def read(text: str) -> dict[str, Any]:
        cells = (_ESCAPED.sub(r"\1", c[1]) if c[1] is not None else c[2] or None for c in _FIELD.finditer(text, 1))
        pairs = zip(fields.items(), cells, strict=bool(fields))
        return {name: None if cell is None else field.read(cell) for (name, field), cell in pairs}

    def write(value: dict[str, Any] | str) -> str:
        if isinstance(value, str):
            return value
        cells = ("" if value[name] is None else _quoted(field.write(value[name])) for name, field in fields.items())
        return "(" + ",".join(cells) + ")"

    column = ColumnType("composite", fields=tuple((name, field.column) for name, field in fields.items()))
    return TextType(column, read, write, has_fields=True)
