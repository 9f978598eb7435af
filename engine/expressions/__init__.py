"""The `${...}` expression language (JUEL), compiled once into closures.

Compiling and evaluating raise BadInput and nothing else. Expressions see values, never Python attributes.
"""

from batonflow.engine.expressions.text import compile_condition, compile_text, is_constant, names_in, split_text

__all__ = ["compile_condition", "compile_text", "is_constant", "names_in", "split_text"]
