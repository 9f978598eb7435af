"""An interpreter for the part of FreeMarker that mail and chat messages use."""

from batonflow.engine.templates.template import Template, compile_template

__all__ = ["Template", "compile_template"]
