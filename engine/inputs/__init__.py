"""A node's inputs as written, compiled once into a function that builds its input struct."""

from engine.inputs.compiler import compile_inputs

__all__ = ["compile_inputs"]
