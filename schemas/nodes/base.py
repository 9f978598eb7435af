"""What every node type declares. Validation, the designer's form and the reference table derive from it."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal

import msgspec

Syntax = Literal["value", "literal", "url", "json", "path", "sql", "template"]
"""How the text of an input is read. Each is an `batonflow.engine.inputs` compiler.

value     text with ${...} expressions; a lone expression keeps its type
literal   taken as written, such as a script's source
url       as value, with each expression URL-encoded for its place
json      as value; if the text is JSON, each expression goes in as a JSON value or an escaped part of a string
path      as value, and no expression may climb out of the folder that the author wrote
sql       statements with :name parameters
template  FreeMarker, checked when published and handed to the connector as source
"""


def described(description: str, syntax: Syntax = "value", *, multiline: bool = False) -> msgspec.Meta:
    """Annotate an input: `url: Annotated[str, described("Where to call", "url")]`."""
    hints = {"x-syntax": syntax, "x-multiline": multiline}
    return msgspec.Meta(description=description, extra={"syntax": syntax}, extra_json_schema=hints)


class NodeInputs(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A node's inputs after evaluation. The subclass's docstring describes the node to users."""

    node_type: ClassVar[str]
    default_timeout_ms: ClassVar[int | None] = None

    @classmethod
    def check(cls, written: Mapping[str, str]) -> Iterator[str]:
        """Yield what is wrong with these inputs as written, beyond each one's own type. Called on publishing."""
        yield from ()

    @classmethod
    def touches_files(cls, written: Mapping[str, str]) -> bool:
        """Whether the task must run on the host that has the run's files."""
        return False

    @classmethod
    def needs(cls, written: Mapping[str, str]) -> str:
        """What an executor must offer to run the task, such as an interpreter's name. Empty for nothing."""
        return ""

    def safe_to_repeat(self) -> bool:
        """Whether a second attempt does no harm when the first one's outcome is lost."""
        return False

    def only_reads(self) -> bool:
        """Whether stopping it half-way leaves nothing in doubt."""
        return False

    def awaits_callback(self) -> bool:
        return False

    def uses_variables(self) -> bool:
        """Whether the connector reads the run's variables. They never include secrets."""
        return False

    def may_read(self, variable: str) -> bool:
        """If it uses variables: false for one that it surely does not, which then need not travel to its executor."""
        return True

    def secret_names(self) -> list[str]:
        """Names that the connector may look up among the run's secrets. Those that are no secret are ignored."""
        return []

    def connection_name(self) -> str | None:
        return None

    def source_name(self) -> str | None:
        """A second connection, which the task reads from."""
        return None

    def connection_names(self) -> list[str]:
        """Every connection that the task uses. It holds their resources while it runs."""
        return [name] if (name := self.connection_name()) else self.borrowed_connections()

    def borrowed_connections(self) -> list[str]:
        """The connections whose URLs and passwords the connector hands to the work itself."""
        return []

    def snippet_name(self) -> str | None:
        """The stored snippet whose text the connector needs, as `name` or `name@version`."""
        return None
