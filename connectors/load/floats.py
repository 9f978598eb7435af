"""Numbers that a floating-point column would round."""

from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from batonflow.connectors.load.batches import Array
from batonflow.engine.sql.conversion import ColumnType
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.schemas.values import as_text

_DOUBLE_DIGITS = 15


def read_back(numbers: Array, column: ColumnType) -> Array:
    """Which of these plain numbers the column is sure to give back."""
    is_short = pc.less_equal(pc.binary_length(numbers), _DOUBLE_DIGITS)
    if column.is_single:
        shown = numbers.cast(pa.float32()).cast(pa.string())
        return pc.and_(is_short, pc.equal(shown.cast(pa.float64()), numbers.cast(pa.float64())))
    if not is_short.false_count:
        return is_short
    return pc.or_(is_short, pc.equal(numbers.cast(pa.float64()).cast(pa.string()), numbers))


def check_floats(value: Any, column: ColumnType) -> None:
    """For a value that suits the column otherwise. Raises BadInput, whose message is what it should have been."""
    if isinstance(value, list) and column.is_array:
        for item in value:
            check_floats(item, column)
    elif isinstance(value, dict):
        for name, field in column.fields:
            check_floats(value[name], field)
    elif column.kind == "float" and value is not None and (number := Decimal(as_text(value))).is_finite():
        kept = pa.scalar(float(number), pa.float32() if column.is_single else pa.float64())
        shown = kept.cast(pa.string()).as_py()
        # Programs print a double to 17 digits or more, so that one tenth is 0.10000000000000001.
        in_full = kept.as_py() if column.is_single else f"{kept.as_py():.{len(number.as_tuple().digits) - 1}e}"
        if number not in (Decimal(shown), Decimal(in_full)):
            raise BadInput(
                say(
                    "a number that the column keeps, but it would become {shown}. Round it, or give `table` a "
                    "decimal column",
                    shown=shown,
                )
            )
