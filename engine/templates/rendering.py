"""The state of one rendering: variables, output, and what is left of its limits."""

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from batonflow.engine.expressions.faults import MAX_TEXT_LENGTH, Fault, check_length, suggestion
from batonflow.engine.plan import Scope

MAX_STEPS = 3_000_000
MAX_CALL_DEPTH = 50
_CHARACTERS_COPIED_IN_A_STEP = 4096
_CHARACTERS_READ_IN_A_STEP = 64
_CHARACTERS_KEPT_IN_A_STEP = 32

DEFAULT_SETTINGS = {
    "number_format": "",
    "boolean_format": "",
    "date_format": "medium",
    "time_format": "medium",
    "datetime_format": "medium",
    "time_zone": "",
}

Compute = Callable[["Rendering"], Any]
"""A compiled expression. None means that the value is missing."""

Step = Callable[["Rendering"], None]


class Missing(Fault):
    """What `(a.b)!default` catches."""


class PlacedFault(Exception):
    """A fault, with its position in the template."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(cause)
        self.position = position


class Return(Exception):
    """Raised by <#return>, with its value."""


@dataclass(slots=True)
class Pass:
    """Where a loop has got to. It is kept beside the loop's variable `x`, under the name `?x`."""

    index: int = 0
    count: int = 0


@dataclass(slots=True)
class Frame:
    """The top level, or one call of a macro or function."""

    scopes: list[dict[str, Any]]  # innermost first; the last holds the locals
    caller: "Frame | None" = None
    nested: Step | None = None
    nested_names: Sequence[str] = ()
    listed: list[Any] = field(default_factory=list)  # what each open <#list> offers to its <#items>


@dataclass(slots=True)
class Macro:
    """A <#macro> or <#function>."""

    description: ClassVar[str] = "a macro or function"

    name: str
    is_function: bool
    parameters: dict[str, Compute | None]  # with their defaults
    body: Step

    def call(self, rendering: "Rendering", positional: list[Any], named: dict[str, Any], frame: Frame) -> Any:
        if len(positional) > len(self.parameters):
            raise Fault(f"{self.name} takes at most {len(self.parameters)} arguments, not {len(positional)}")
        for name in named:
            if name not in self.parameters:
                raise Fault(f"{self.name} has no parameter '{name}'{suggestion(name, self.parameters)}")
        if rendering.depth >= MAX_CALL_DEPTH:
            raise Fault(f"macros and functions call each other more than {MAX_CALL_DEPTH} levels deep")
        arguments = dict(zip(self.parameters, positional, strict=False)) | named
        frame.scopes.append(arguments)
        caller, rendering.frame = rendering.frame, frame
        rendering.depth += 1
        try:
            for name, default in self.parameters.items():
                if arguments.get(name) is None:
                    if default is None:
                        raise Fault(f"{self.name} needs a value for its parameter '{name}'")
                    arguments[name] = default(rendering)
            self.body(rendering)
        except Return as returned:
            return returned.args[0]
        finally:
            rendering.frame = caller
            rendering.depth -= 1
        return None


def escape_html(text: str) -> str:
    return html.escape(text).replace("&#x27;", "&#39;")


class Rendering:
    """One rendering of a template."""

    __slots__ = ("assigned", "data", "depth", "escape", "frame", "html", "output", "settings", "steps", "written")

    def __init__(
        self, data: Scope, assigned: dict[str, Any], html: bool, escape: Callable[[str], str] = escape_html
    ) -> None:
        self.escape = escape
        self.data = data
        self.assigned = assigned
        self.html = html
        self.settings = DEFAULT_SETTINGS.copy()
        self.frame = Frame([])
        self.output: list[str] = []
        self.depth = self.steps = self.written = 0

    def look_up(self, name: str) -> Any:
        for scope in self.frame.scopes:
            if name in scope:
                return scope[name]
        if name in self.assigned:
            return self.assigned[name]
        try:
            return self.data[name]
        except KeyError:
            return None

    def pass_of(self, name: str) -> Pass | None:
        return next((scope[f"?{name}"] for scope in self.frame.scopes if f"?{name}" in scope), None)

    def write(self, text: str) -> None:
        self.written += len(text)
        if self.written > MAX_TEXT_LENGTH:
            check_length(self.written)
        self.output.append(text)

    def capture(self, step: Step) -> str:
        outer, self.output = self.output, []
        try:
            step(self)
            self.spend_on_copy(captured := "".join(self.output))
            return captured
        finally:
            self.written -= sum(map(len, self.output))
            self.output = outer

    def within(self, scope: dict[str, Any], compute: Compute) -> Any:
        scopes = self.frame.scopes
        scopes.insert(0, scope)
        try:
            return compute(self)
        finally:
            del scopes[0]

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise Fault(f"the template takes more than {MAX_STEPS:,} steps")

    def spend_on(self, value: Any) -> None:
        """Charge for going through a value once."""
        if isinstance(value, str):
            self.spend(len(value) // _CHARACTERS_READ_IN_A_STEP)
        elif isinstance(value, list | tuple | range | Mapping):
            self.spend(len(value))
            if isinstance(value, list):
                self.spend(sum(len(item) for item in value if isinstance(item, str)) // _CHARACTERS_COPIED_IN_A_STEP)

    def spend_on_copy(self, text: str) -> None:
        self.spend(len(text) // _CHARACTERS_COPIED_IN_A_STEP)

    def keep(self, value: Any, replacing: Any = None) -> Any:
        """Charge for text that stays in memory, so that the limit on steps also bounds memory."""
        if isinstance(value, str):
            growth = len(value) - (len(replacing) if isinstance(replacing, str) else 0)
            self.spend(max(growth, 0) // _CHARACTERS_KEPT_IN_A_STEP)
        return value
