"""What each directive does when a template is rendered."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from batonflow.engine.expressions.faults import Fault, describe
from batonflow.engine.expressions.text import FAILURES, cause_of
from batonflow.engine.templates.markup import Token
from batonflow.engine.templates.rendering import Compute, Frame, Macro, Pass, PlacedFault, Rendering, Return, Step
from batonflow.engine.templates.values import Markup, as_boolean, as_map, as_sequence, as_string, escape, holds, printed

_BLANK_RUN = re.compile(r"[ \t\r\n\f\v]+")
_LINE_BREAK = re.compile(r"\r\n|[\r\n]")


class Break(Exception):
    """Raised by <#break>."""


class Continue(Exception):
    """Raised by <#continue>."""


def block(steps: list[tuple[Token, Step]]) -> Step:
    weight = sum(token.weight for token, _ in steps)
    placed = [(token.position, step) for token, step in steps]
    start = placed[0][0] if placed else 0

    def run(rendering: Rendering) -> None:
        position = start
        try:
            if weight:
                rendering.spend(weight)
            for position, step in placed:  # noqa: B007 (the handler reads it)
                step(rendering)
        except FAILURES as error:
            raise PlacedFault(position, cause_of(error)) from None

    return run


def text(token: Token) -> Step:
    content = token.text
    return lambda rendering: rendering.write(content)


def interpolation(token: Token) -> Step:
    (compute,) = token.values

    def run(rendering: Rendering) -> None:
        content = printed(rendering, compute(rendering))
        rendering.write(escape(rendering, content) if rendering.html else content)

    return run


def choice(branches: list[tuple[Token, Step]]) -> Step:
    def run(rendering: Rendering) -> None:
        for token, body in branches:
            try:
                is_chosen = not token.values or as_boolean(token.values[0](rendering))
            except FAILURES as error:
                raise PlacedFault(token.position, cause_of(error)) from None
            if is_chosen:
                body(rendering)
                return

    return run


def switch(token: Token, cases: list[tuple[Token, Step]]) -> Step:
    default = next((index for index, (case, _) in enumerate(cases) if not case.values), len(cases))

    def run(rendering: Rendering) -> None:
        value = token.values[0](rendering)
        matching = (
            index
            for index, (case, _) in enumerate(cases)
            if case.values and holds(rendering, "==", value, case.values[0](rendering))
        )
        first = next(matching, None)
        with contextlib.suppress(Break):
            for _, body in cases[default : default + 1] if first is None else cases[first:]:
                body(rendering)

    return run


def listing(token: Token, body: Step, otherwise: Step | None) -> Step:
    def run(rendering: Rendering) -> None:
        listed = token.values[0](rendering)
        if token.binds:
            _loop(rendering, listed, token.binds, body)
        elif listed if isinstance(listed, Mapping) else as_sequence(listed):
            offered = rendering.frame.listed
            offered.append(listed)
            try:
                body(rendering)
            finally:
                offered.pop()
        if otherwise and not listed:
            otherwise(rendering)

    return run


def items(token: Token, body: Step) -> Step:
    return lambda rendering: _loop(rendering, rendering.frame.listed[-1], token.binds, body)


def _loop(rendering: Rendering, listed: Any, names: list[str], body: Step) -> None:
    if len(names) == 1 and isinstance(listed, Mapping):
        raise Fault("a map is listed with two variables: as key, value")
    keys: Sequence[Any] = as_sequence(listed) if len(names) == 1 else list(as_map(listed))
    at = Pass(count=len(keys))
    scope: dict[str, Any] = {f"?{name}": at for name in names}

    def run(rendering: Rendering) -> None:
        for index, key in enumerate(keys):
            at.index, scope[names[0]] = index, key
            if len(names) == 2:
                scope[names[1]] = listed[key]
            rendering.spend(1)
            try:
                body(rendering)
            except Continue:
                continue
            except Break:
                break

    rendering.within(scope, run)


def separator(loop_variable: str, body: Step) -> Step:
    def run(rendering: Rendering) -> None:
        if (at := rendering.pass_of(loop_variable)) and at.index + 1 < at.count:
            body(rendering)

    return run


def jump(token: Token) -> Step:
    def run(rendering: Rendering) -> None:
        if token.kind == "return":
            raise Return(token.values[0](rendering) if token.values else None)
        raise Break if token.kind == "break" else Continue

    return run


def captured(body: Step) -> Compute:
    return lambda rendering: (Markup if rendering.html else str)(rendering.capture(body))


def assignment(assignments: list[tuple[str, Compute]], *, is_local: bool) -> Step:
    def run(rendering: Rendering) -> None:
        variables = rendering.frame.scopes[-1] if is_local else rendering.assigned
        for name, compute in assignments:
            variables[name] = rendering.keep(compute(rendering), replacing=variables.get(name))

    return run


def setting(token: Token) -> Step:
    def run(rendering: Rendering) -> None:
        rendering.settings[token.text] = as_string(token.values[0](rendering))

    return run


def compressed(body: Step) -> Step:
    def shorten(blanks: re.Match[str]) -> str:
        return line_break[0] if (line_break := _LINE_BREAK.search(blanks[0])) else " "

    def run(rendering: Rendering) -> None:
        content = rendering.keep(rendering.capture(body))
        rendering.write(_BLANK_RUN.sub(shorten, content).strip(" \r\n"))

    return run


def macro_call(token: Token, body: Step | None) -> Step:
    def run(rendering: Rendering) -> None:
        macro = rendering.look_up(token.text)
        if not isinstance(macro, Macro) or macro.is_function:
            raise Fault(f"<@{token.text}> needs a <#macro>, not {describe(macro)}")
        positional = [compute(rendering) for compute in token.values]
        named = {name: compute(rendering) for name, compute in token.named.items() if compute}
        macro.call(rendering, positional, named, Frame([], rendering.frame, body, token.binds))

    return run


def nested(token: Token) -> Step:
    def run(rendering: Rendering) -> None:
        frame = rendering.frame
        if frame.nested and frame.caller:
            scope = dict(zip(frame.nested_names, [compute(rendering) for compute in token.values], strict=False))
            rendering.frame = frame.caller
            try:
                rendering.within(scope, frame.nested)
            finally:
                rendering.frame = frame

    return run
