"""What the SQL node needs from a database."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from batonflow.connectors.base import PathCheck
from batonflow.engine.sql.conversion import ColumnType, convert
from batonflow.engine.sql.dialects import Dialect
from batonflow.engine.sql.statements import Statement
from batonflow.engine.sql.targets import Table, Target, find_targets
from batonflow.schemas.connections import Connection
from batonflow.schemas.errors import BadInput

Mode = Literal["read", "write", "autocommit"]
Row = Sequence[Any]


class Executed(NamedTuple):
    """What a statement gave back."""

    columns: list[str] | None  # None if the statement returns no rows
    written: int = 0


class Session(ABC):
    """One open connection, used by one task at a time."""

    dialect: ClassVar[Dialect]
    version_query: ClassVar[str]
    reusable: ClassVar[bool] = False  # only where `reset` clears all of the session's state
    infers_types: ClassVar[bool] = False

    zone = "UTC"  # the job's, set before `begin`
    on_notice: Callable[[str], None] | None = None
    kept_work = False  # a statement that failed left work which no rollback undoes

    @classmethod
    @abstractmethod
    async def open(cls, connection: Connection, check_path: PathCheck) -> Self: ...

    @abstractmethod
    async def begin(self, mode: Mode) -> None: ...

    @abstractmethod
    async def columns(self, table: Table) -> dict[str, ColumnType]:
        """By lower-case name, in the table's order. Empty if there is no such table."""

    async def check_files(self) -> None:  # noqa: B027
        """Check the local files that the session has really opened."""

    def targets(self, statement: Statement) -> dict[int, Target]:
        """The column that each parameter meets, where the text shows it."""
        return find_targets(statement, self.dialect)

    def convert(self, value: Any, column: ColumnType) -> Any:
        """The driver's argument. Raises BadInput, whose message is what the value should have been."""
        return convert(value, column)

    async def prepare(self, sql: str) -> list[ColumnType]:
        """Called before each execution. Returns the placeholders' types if the database infers them."""
        return []

    @abstractmethod
    async def execute(self, statement: Statement, sql: str, arguments: list[Any]) -> Executed: ...

    @abstractmethod
    async def execute_many(self, statement: Statement, sql: str, batch: list[list[Any]]) -> int: ...

    @abstractmethod
    async def fetch(self, count: int) -> Sequence[Row]:
        """The next rows. Fewer than `count` means that there are no more."""

    async def next_result(self) -> list[str] | None:
        """Once the rows are all fetched: the columns of the statement's next rows, or None when it has ended."""
        return None

    def notice(self, text: str) -> None:
        """Put a line from the database in the node's log. May be called from any thread."""
        if self.on_notice:
            self.on_notice(text)

    def json_columns(self) -> list[int]:
        """Positions in the current rows whose text is JSON."""
        return []

    @abstractmethod
    async def commit(self) -> None: ...

    @abstractmethod
    async def abort(self) -> None:
        """Stop any running statement and roll back. Returning confirms both."""

    async def reset(self) -> None:
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None: ...

    @classmethod
    @abstractmethod
    def refused(cls, error: Exception) -> bool:
        """Whether this is the database's own "no", as opposed to a broken link."""

    @classmethod
    def explain(cls, error: Exception) -> str:
        return str(error) or type(error).__name__


WRITES_HINT = "A select runs read-only; set the node's `writes` input to true to let it write"
UNBOUND_HINT = (
    "PostgreSQL binds :name only where a query, a change of rows or a CALL takes a value. "
    "Write {{name}} for a table or column, and set_config('name', :name, true) for a setting"
)
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class Address(NamedTuple):
    """The parts of a database's URL."""

    host: str
    port: int | None
    user: str
    password: str
    database: str
    options: dict[str, str]

    def flag(self, name: str) -> bool | None:
        """A yes-or-no option, or None if the URL does not have it."""
        if name not in self.options:
            return None
        if (truth := _FLAGS.get(self.options[name].strip().lower())) is None:
            raise BadInput(f"the URL's option {name} must be true or false")
        return truth


def address_of(connection: Connection, *known_options: str) -> Address:
    """Of several hosts, it has the first."""
    url = urlsplit(connection.url)
    try:
        port = urlsplit(f"//{url.netloc.rpartition('@')[2].partition(',')[0]}").port
    except ValueError:  # its message would quote the text, which may be part of a password
        raise BadInput("the URL's port is not a number. Put the password in the `password` field") from None
    options = dict(parse_qsl(url.query, keep_blank_values=True))
    if known_options and (unknown := sorted(options.keys() - known_options)):
        raise BadInput(f"the URL has the option {unknown[0]}, but only these are known: {', '.join(known_options)}")
    password = connection.password or unquote(url.password or "")
    return Address(url.hostname or "", port, unquote(url.username or ""), password, unquote(url.path[1:]), options)


def tls_wanted(connection: Connection, address: Address) -> bool:
    """A `ca_certificate` or ?ssl=true asks for verified TLS."""
    asked = address.flag("ssl")
    if asked is False and connection.ca_certificate:
        raise BadInput("the URL turns ssl off, but the connection has a `ca_certificate`. Remove one of them")
    return bool(asked or connection.ca_certificate)


def import_driver(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise BadInput(f"this executor lacks the driver {module}. Run: pip install 'batonflow[{extra}]'") from None
