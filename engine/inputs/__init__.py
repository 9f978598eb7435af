"""A node's inputs as written, compiled once into a function that builds its input struct."""

from batonflow.engine.inputs.compiler import (
    FixedInputs,
    compile_inputs,
    expressions_naming,
    names_read,
    written_input,
    written_references,
)
from batonflow.engine.inputs.paths import compile_pattern

__all__ = [
    "FixedInputs",
    "compile_inputs",
    "compile_pattern",
    "expressions_naming",
    "names_read",
    "written_input",
    "written_references",
]
