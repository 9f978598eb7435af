"""Compiled parts of a template's expressions, and the closures for the operators and built-ins that join them."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from batonflow.engine.expressions.faults import Fault, check_arguments, check_length, describe, excerpt, suggestion
from batonflow.engine.expressions.members import argument_range
from batonflow.engine.templates import builtins, values
from batonflow.engine.templates.rendering import Compute, Frame, Macro, Missing, Pass, Rendering

OLD_LOOP_NAME = re.compile(r"(.+?)_(index|has_next)")
LOOP_BUILT_INS = frozenset({*builtins.LOOP, "item_cycle"})
_SPECIAL = ("has_content", "exists", "default", "if_exists", "then", "switch", "item_cycle")
_BUILT_INS = {*builtins.TEXT, *builtins.NUMBER, *builtins.SEQUENCE, *builtins.ANY, *builtins.LOOP, *_SPECIAL}
_BUILT_INS |= builtins.WITH_FUNCTION.keys()


class Term(NamedTuple):
    """A compiled expression, or a part of one."""

    compute: Compute
    source: str = ""
    form: str = ""  # name, literal, parenthesised, open_range or lambda, where it matters
    unrounded: Compute | None = None  # of arithmetic: its result before a quotient is rounded

    def required(self) -> Compute:
        compute, source = self.compute, self.source
        if self.form == "literal":
            return compute

        def present(rendering: Rendering) -> Any:
            value = compute(rendering)
            if value is None:
                known = rendering.data if self.form == "name" and isinstance(rendering.data, dict) else ()
                hint = "" if source in known else suggestion(source, known)
                raise Missing(f'{source} is null or missing{hint}. If it may be, give a default: ({source})!"-"')
            return value

        return present

    def optional(self) -> Compute:
        """Only the last step may be missing, unless the whole is in parentheses."""
        compute = self.compute

        def tolerant(rendering: Rendering) -> Any:
            try:
                return compute(rendering)
            except Missing:
                return None

        return tolerant if self.form == "parenthesised" else compute


def variable(name: str) -> Compute:
    if not (old := OLD_LOOP_NAME.fullmatch(name)):
        return lambda rendering: rendering.look_up(name)
    loop, read = old[1], builtins.LOOP[old[2]]
    return lambda rendering: read(at) if (at := rendering.pass_of(loop)) else rendering.look_up(name)


def with_default(term: Term, default: Compute | None) -> Compute:
    compute, fallback = term.optional(), default or (lambda rendering: values.Nothing())
    return lambda rendering: fallback(rendering) if (value := compute(rendering)) is None else value


def exists(term: Term) -> Compute:
    compute = term.optional()
    return lambda rendering: compute(rendering) is not None


def arithmetic(symbol: str, left: Term, right: Term) -> Term:
    apply, first, second = (
        values.ARITHMETIC[symbol],
        left.unrounded or left.required(),
        right.unrounded or right.required(),
    )

    def calculate(rendering: Rendering) -> Any:
        if symbol == "+":
            return values.add(rendering, first(rendering), second(rendering))
        return apply(first(rendering), second(rendering))

    return Term(lambda rendering: values.to_value(calculate(rendering)), unrounded=calculate)


def binary(symbol: str, left: Compute, right: Compute) -> Compute:
    if symbol == "||":
        return lambda rendering: values.as_boolean(left(rendering)) or values.as_boolean(right(rendering))
    if symbol == "&&":
        return lambda rendering: values.as_boolean(left(rendering)) and values.as_boolean(right(rendering))
    if symbol.startswith(".."):
        return lambda rendering: values.make_range(symbol, left(rendering), right(rendering))
    return lambda rendering: values.holds(rendering, symbol, left(rendering), right(rendering))


def call(function: Term, arguments: list[Term]) -> Compute:
    find, computes = function.required(), [argument.compute for argument in arguments]
    return lambda rendering: _call(rendering, find(rendering), [compute(rendering) for compute in computes])


def _call(rendering: Rendering, function: Any, arguments: list[Any]) -> Any:
    if not isinstance(function, Macro) or not function.is_function:
        raise Fault(f"{describe(function)} cannot be called: only a <#function> can")
    result = []
    rendering.capture(lambda _: result.append(function.call(rendering, arguments, {}, Frame([]))))  # it prints nothing
    return result[0]


def built_in(name: str, base: Term, arguments: list[Term]) -> Compute:
    if name not in _BUILT_INS:
        raise Fault(f"the built-in ?{excerpt(name)} is not supported{suggestion(name, _BUILT_INS)}")
    if name in builtins.WITH_FUNCTION:
        check_arguments(f"?{name}", len(arguments), 1, 1)
        return _with_function(name, base.required(), arguments[0])
    if any(argument.form == "lambda" for argument in arguments):
        raise Fault(f"?{name} does not take a function")
    if name in LOOP_BUILT_INS:
        return _of_loop(name, base, [argument.required() for argument in arguments])
    if name in _SPECIAL:
        return _special(name, base, arguments)
    table = next(table for table in (builtins.TEXT, builtins.NUMBER, builtins.SEQUENCE, builtins.ANY) if name in table)
    function, leading = table[name], 2 if table is builtins.ANY else 1
    least, most = argument_range(function)
    check_arguments(f"?{name}", len(arguments), least - leading, most - leading)
    if name == "replace" and len(arguments) == most - leading and arguments[-1].form == "literal":
        builtins.check_replace_flags(arguments[-1].compute(Rendering({}, {}, html=False)))
    apply: Callable[..., Any] = function
    if table is builtins.TEXT:
        apply = _on_text(function, [argument.form == "literal" for argument in arguments])
    elif table is not builtins.ANY:
        apply = _on(values.as_number if table is builtins.NUMBER else values.as_sequence, function)
    subject, computes = base.required(), [argument.required() for argument in arguments]
    is_free = name in builtins.TAKES_CONSTANT_TIME

    def compute(rendering: Rendering) -> Any:
        value = subject(rendering)
        if not is_free:
            rendering.spend_on(value)
        result = apply(rendering, value, *[argument(rendering) for argument in computes])
        if isinstance(result, str):
            check_length(len(result))
            rendering.spend_on(result)
        return result

    return compute


def _on(read: Callable[[Any], Any], function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda rendering, value, *arguments: function(read(value), *arguments)


def _on_text(function: Callable[..., Any], are_literals: list[bool]) -> Callable[..., Any]:
    def apply(rendering: Rendering, value: Any, *arguments: Any) -> Any:
        text = values.printed(rendering, value)
        is_markup = type(text) is values.Markup
        if is_markup:  # as in x?html?replace("\n", "<br>"): the author's literals are HTML, and data is not
            pairs = zip(arguments, are_literals, strict=True)
            arguments = tuple(
                values.escape(rendering, it) if isinstance(it, str) and not literal else it for it, literal in pairs
            )
        result = function(text, *arguments)
        if isinstance(result, list):
            rendering.spend(len(result))
            return list(map(values.Markup, result)) if is_markup else result
        return values.Markup(result) if is_markup and isinstance(result, str) else result

    return apply


def _with_function(name: str, subject: Compute, function: Term) -> Compute:
    apply, find, weight = builtins.WITH_FUNCTION[name], function.required(), 1 + len(function.source) // 8

    def compute(rendering: Rendering) -> list[Any]:
        items, found = values.as_sequence(subject(rendering)), find(rendering)
        rendering.spend(len(items) * weight)
        each = found if function.form == "lambda" else lambda item: _call(rendering, found, [item])
        return list(map(rendering.keep, apply(each, items)))

    return compute


def _of_loop(name: str, base: Term, arguments: list[Compute]) -> Compute:
    def current(rendering: Rendering) -> Pass:
        at = rendering.pass_of(base.source)
        assert at  # checked when the directives are nested
        return at

    if read := builtins.LOOP.get(name):
        check_arguments(f"?{name}", len(arguments), 0, 0)
        return lambda rendering: read(current(rendering))
    if not arguments:
        raise Fault("?item_cycle needs the values to cycle through")
    return lambda rendering: arguments[current(rendering).index % len(arguments)](rendering)


def _special(name: str, base: Term, arguments: list[Term]) -> Compute:
    """Those that accept a missing value, or evaluate only some of their arguments."""
    least, most = {"default": (1, 99), "then": (2, 2), "switch": (2, 99)}.get(name, (0, 0))
    check_arguments(f"?{name}", len(arguments), least, most)
    if name == "exists":
        return exists(base)
    if name == "if_exists":
        return with_default(base, None)
    if name == "has_content":
        optional = base.optional()
        return lambda rendering: builtins.has_content(optional(rendering))
    if name == "default":
        for argument in arguments:
            base = Term(with_default(base, argument.compute))
        return base.compute
    subject, options = base.required(), [argument.required() for argument in arguments]
    if name == "then":
        return lambda rendering: options[not values.as_boolean(subject(rendering))](rendering)

    def switch(rendering: Rendering) -> Any:
        value = subject(rendering)
        for case, result in zip(options[::2], options[1::2], strict=False):
            if values.holds(rendering, "==", value, case(rendering)):
                return result(rendering)
        if len(options) % 2 == 0:
            raise Fault(f"?switch has no case for {describe(value)}")
        return options[-1](rendering)

    return switch
