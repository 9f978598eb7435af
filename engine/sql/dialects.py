"""How the databases differ in what they accept as text."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Dialect:
    sqlglot_name: str
    marker: str  # the driver's placeholder; {} is its number
    quotes: str  # around a computed name
    empty_list: str | None  # what follows IN when a list is empty; None where a list is bound whole, as an array
    folds_names: Literal["lower", "upper", None] = None
    max_name_bytes: int = 128
    block_end: str | None = None  # the line that ends a procedural block, where semicolons do not
    ddl_commits: bool = False


POSTGRESQL = Dialect("postgres", "${}", '""', None, "lower", max_name_bytes=63)
MYSQL = Dialect("mysql", "%s", "``", "(select null from dual where 1 = 0)", max_name_bytes=192, ddl_commits=True)
# SQLite takes a double-quoted name that matches no column for a string, so computed names get backticks.
SQLITE = Dialect("sqlite", "?", "``", "()")
ORACLE = Dialect("oracle", ":{}", '""', "(select null from dual where 1 = 0)", "upper", block_end="/", ddl_commits=True)
# Named markers, because pymssql has no escape for a % that is followed by s or d.
MSSQL = Dialect("tsql", "%({})s", "[]", "(select null where 1 = 0)")

DIALECTS = {"postgresql": POSTGRESQL, "mysql": MYSQL, "sqlite": SQLITE, "oracle": ORACLE, "mssql": MSSQL}
