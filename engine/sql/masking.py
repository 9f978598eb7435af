"""Tell SQL's code from its strings, quoted names and comments."""

import functools
import re
from typing import TYPE_CHECKING

from batonflow.engine.sql.dialects import Dialect
from batonflow.schemas.errors import BadInput

if TYPE_CHECKING:
    from sqlglot.tokens import Tokenizer


def mask(text: str, dialect: Dialect) -> str:
    """Return `text` at the same length, with comments blank, strings all ' and quoted names all "."""
    from sqlglot.errors import TokenError

    tokenizer = _tokenizer_class(dialect.sqlglot_name)(dialect.sqlglot_name)
    try:
        tokens = tokenizer.tokenize(text)
    except TokenError:
        read = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        line = line_at(text, len(text) - len(text[read:].lstrip()))
        raise BadInput(f"a quote or comment that opens at or after line {line} of the SQL is never closed") from None
    masked = list(re.sub(r"[^\n]", " ", text))
    for token in tokens:
        source, kind = text[token.start : token.end + 1], token.token_type.name
        if kind == "IDENTIFIER":
            source = '"' * len(source)
        elif kind.endswith("STRING"):
            source = "'" * len(source)
        elif kind == "HINT":
            continue
        masked[token.start : token.end + 1] = source
    return "".join(masked)


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


@functools.cache
def _tokenizer_class(name: str) -> "type[Tokenizer]":
    import sqlglot

    # Left to itself, sqlglot takes all that follows CALL, EXPLAIN and the like for one string, parameters included.
    return type("WholeTokenizer", (sqlglot.Dialect.get_or_raise(name).tokenizer_class,), {"COMMANDS": set()})
