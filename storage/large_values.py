"""Large values, each stored once for a run and all below it. One that differs little from the last is stored as that.

No value is ever changed in place, so one that has been stored is recognised by its identity, without being read.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from batonflow.schemas.limits import MAX_VARIABLES_BYTES, MIB
from batonflow.schemas.references import LARGE_BYTES, Holder, is_reference, reference_to, with_values
from batonflow.schemas.values import Variables, decode_json, encode_json
from batonflow.storage.databases.database import Row, Session, Table

LARGE_VALUE = Table(
    "large_value",
    {
        "root": "text",
        "id": "text",
        "run": "text",
        "base": "text",
        "head": "integer",
        "tail": "integer",
        "content": "bytea",
    },
    2,
)
_WITHOUT_BASES = "SELECT id, base, head, tail, content FROM large_value WHERE root = $1 AND id = ANY($2)"
_WITH_BASES = """
    SELECT id, base, head, tail, content FROM large_value WHERE root = $1 AND id IN (
        WITH RECURSIVE chain (id) AS (
            SELECT id FROM large_value WHERE root = $1 AND id = $2
            UNION SELECT (SELECT base FROM large_value WHERE root = $1 AND id = chain.id) FROM chain
        ) SELECT id FROM chain
    )
"""
_IDS_AT_A_TIME = 500
_MOST_HELD_BYTES = 2 * MAX_VARIABLES_BYTES + MIB  # a run's variables, and a loop's copy of its list
_MOST_CHAIN_WORK = 256 * MIB  # the bytes that are moved to rebuild a value from its changes
_ROW_WORK = 25_000  # reading a row takes as long as moving this many
_ROW_BYTES = 100
_SIZED = (str, list, dict)


@dataclass(slots=True, eq=False)
class _Value:
    value: Any
    size: int
    checksum: int  # of the JSON that is stored
    id: str | None = None  # once it is stored
    writer: str | None = None  # the run that stored it
    chain_work: int = 0  # of the changes since it was last stored whole
    chain_bytes: int = 0
    names: set[str] = field(default_factory=set)  # under which it may be the latest


class LargeValues:
    """Those of one tree of runs, with the latest in memory."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._held: dict[int, _Value] = {}  # by identity, least recently used first
        self._held_bytes = 0
        self._by_id: dict[str, _Value] = {}
        self._by_name: dict[str, _Value] = {}
        self.references = 0  # these three only grow
        self.bytes_stored = 0  # as whole values
        self.bytes_read = 0

    def holds(self, value: Any) -> bool:
        return id(value) in self._held

    def measure(self, variables: Variables) -> tuple[int, int]:
        """Their size as JSON, and how much of that is in values that are stored already."""
        large = {name: held for name, value in variables.items() if (held := self._large(value))}
        rest = len(encode_json(variables | dict.fromkeys(large, 0))) - len(large)
        sizes = [(held.size, held.id) for held in large.values()]
        return rest + sum(size for size, _ in sizes), sum(size for size, stored in sizes if stored)

    def refer(self, writer: str, store: Callable[[Row], str], name: str, value: Any) -> Any:
        """A reference if the value is large, or else the value. `store` gets a new row's last columns, and names it."""
        held = self._large(value)
        if held is None:
            return value
        if held.id is None:
            self._store(held, self._by_name.get(name), writer, store)
        self._name(held, name)
        self.references += 1
        assert held.id
        return reference_to(held.id)

    def id_of(self, writer: str, store: Callable[[Row], str], value: Any) -> str | None:
        """For a snapshot, which cannot tell a list of its own from a user's, and so stores no new one apart."""
        if not (self.holds(value) or (type(value) is str and len(value) >= LARGE_BYTES)):
            return None
        held = self._large(value)
        assert held
        if held.id is None:
            self._store(held, None, writer, store)
        return held.id

    def _large(self, value: Any) -> _Value | None:
        if type(value) not in _SIZED:
            return None
        if held := self._held.pop(id(value), None):
            self._held[id(value)] = held
            return held
        json = encode_json(value)
        is_large = len(json) >= LARGE_BYTES or is_reference(value)
        return self._hold(_Value(value, len(json), hash(json))) if is_large else None

    def _store(self, new: _Value, last: _Value | None, writer: str, store: Callable[[Row], str]) -> None:
        json, new.writer = encode_json(new.value), writer
        old = _stored_json(last) if last else b""
        if last and old == json:
            new.id, new.chain_work, new.chain_bytes = last.id, last.chain_work, last.chain_bytes
        else:
            row: Row = None, 0, 0, json
            if last and last.chain_work < _MOST_CHAIN_WORK:
                head, tail = _shared_ends(old, json)
                chain_bytes = last.chain_bytes + len(json) - head - tail + _ROW_BYTES
                if head + tail > len(json) // 2 and chain_bytes < 2 * len(json):
                    row = last.id, head, tail, json[head : len(json) - tail]
                    new.chain_work, new.chain_bytes = last.chain_work + tail + _ROW_WORK, chain_bytes
            new.id = store((writer, *row))
            self.bytes_stored += new.size
        if last and last.writer == writer:  # it has most likely been replaced
            self._let_go(last)
        assert new.id
        self._by_id.setdefault(new.id, new)

    def _name(self, held: _Value, name: str) -> None:
        if self.holds(held.value):
            self._by_name[name] = held
            held.names.add(name)

    def _hold(self, held: _Value) -> _Value:
        self._held[id(held.value)] = held
        self._held_bytes += held.size
        while self._held_bytes > _MOST_HELD_BYTES and len(self._held) > 1:
            self._let_go(next(iter(self._held.values())))
        return held

    def _let_go(self, held: _Value) -> None:
        if self._held.pop(id(held.value), None):
            self._held_bytes -= held.size
        if held.id and self._by_id.get(held.id) is held:
            del self._by_id[held.id]
        for name in held.names:
            if self._by_name.get(name) is held:
                del self._by_name[name]

    def resolved_at_once(self, holder: Holder) -> Holder | None:
        """The event or message with its values, if all are in memory."""
        ids = _referred_to([holder])
        if not ids <= self._by_id.keys():
            return None
        return self._resolved(holder, {id: self._by_id[id] for id in ids})

    async def resolved(self, session: Session, holders: Sequence[Holder]) -> list[Holder]:
        found = await self._find(session, _referred_to(holders))
        return [self._resolved(holder, found) for holder in holders]

    async def fetch(self, session: Session, ids: Collection[str]) -> Variables:
        return {id: held.value for id, held in (await self._find(session, ids)).items()}

    def _resolved(self, holder: Holder, found: dict[str, _Value]) -> Holder:
        def resolve(name: str, value: Any) -> Any:
            if not is_reference(value):
                return value
            self._name(found[value[1]], name)
            return found[value[1]].value

        return with_values(holder, resolve)

    async def _find(self, session: Session, ids: Collection[str]) -> dict[str, _Value]:
        found = {id: self._by_id[id] for id in ids if id in self._by_id}
        missing = sorted(id for id in ids if id not in found)
        for start in range(0, len(missing), _IDS_AT_A_TIME):
            wanted = missing[start : start + _IDS_AT_A_TIME]
            rows = {row[0]: row for row in await session.fetch(_WITHOUT_BASES, self.root, wanted)}
            for id in wanted:
                if not (held := self._rebuild(id, rows)):
                    rows |= {row[0]: row for row in await session.fetch(_WITH_BASES, self.root, id)}
                if not (held := held or self._rebuild(id, rows)):
                    raise ValueError(f"its stored value {id} is missing")
                found[id] = held
        return found

    def _rebuild(self, id: str, rows: dict[str, Row]) -> _Value | None:
        """From the nearest value before it that is whole or in memory. None if the rows do not reach one."""
        if id in self._by_id:  # another reader was quicker
            return self._by_id[id]
        changes, at, base, start = [], id, None, b""
        while at and not ((base := self._by_id.get(at)) and (start := _stored_json(base))):
            if at not in rows:
                return None
            changes.append(rows[at])
            at, base = rows[at][1], None
        json = bytearray(start)
        chain_work, chain_bytes = (base.chain_work, base.chain_bytes) if base else (0, 0)
        for _, has_base, head, tail, content in reversed(changes):
            json[head : len(json) - tail] = content
            if has_base:
                chain_work, chain_bytes = chain_work + tail + _ROW_WORK, chain_bytes + len(content) + _ROW_BYTES
        whole = bytes(json)
        self.bytes_read += len(whole)
        self._by_id[id] = self._hold(
            _Value(decode_json(whole), len(whole), hash(whole), id, None, chain_work, chain_bytes)
        )
        return self._by_id[id]


def _stored_json(held: _Value) -> bytes:
    """Empty if the value has been read back in another spelling, as a float may be."""
    json = encode_json(held.value)
    return json if hash(json) == held.checksum else b""


def _referred_to(holders: Iterable[Any]) -> set[str]:
    ids: set[str] = set()
    for holder in holders:
        with_values(holder, lambda _, value: ids.add(value[1]) if is_reference(value) else None)
    return ids


def _shared_ends(old: bytes, new: bytes) -> tuple[int, int]:
    """How many bytes the two have in common at their start, and then at their end."""
    view, most = memoryview(new), min(len(old), len(new))
    head = _longest(most, lambda low, high: old.startswith(view[low:high], low))
    tail = _longest(
        most - head, lambda low, high: old.endswith(view[len(new) - high : len(new) - low], 0, len(old) - low)
    )
    return head, tail


def _longest(most: int, matches: Callable[[int, int], bool]) -> int:
    """A binary search that compares each byte about once."""
    low = 0
    while low < most:
        middle = (low + most + 1) // 2
        low, most = (middle, most) if matches(low, middle) else (low, middle - 1)
    return low
