"""Turns a tree into closures. They raise Fault, and `text` adds the place."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from batonflow.engine.expressions.arithmetic import ARITHMETIC, negate, to_comparable, to_value
from batonflow.engine.expressions.coercion import to_boolean
from batonflow.engine.expressions.comparison import COMPARE_ALIKE, equal, in_order, is_empty
from batonflow.engine.expressions.faults import Fault, check_arguments, excerpt, suggestion
from batonflow.engine.expressions.functions import FUNCTIONS
from batonflow.engine.expressions.members import METHOD_NAMES, argument_range, find_method, get_member, key_in
from batonflow.engine.expressions.parser import Tree
from batonflow.engine.plan import Evaluate, Scope
from batonflow.schemas.pausing import may_pause


def walk(tree: Tree) -> Iterator[Tree]:
    pending = [tree]
    while pending:
        yield (tree := pending.pop())
        pending += tree.children


def build(tree: Tree, finish: Callable[[Any], Any] = to_value) -> Evaluate:
    value = tree.value
    if _is_arithmetic(tree):
        calculate = _calculation(tree)
        divides = any(branch.form == "binary" and branch.value == "/" for branch in walk(tree))
        return (lambda scope: finish(calculate(scope))) if divides else calculate
    if tree.form == "binary":
        return _comparison(value, *(build(child, to_comparable) for child in tree.children))
    parts = list(map(build, tree.children))
    match tree.form:
        case "constant":
            return lambda scope: value
        case "name":
            return _variable(value)
        case "look-up":
            return _look_up(tree.children[0].value, only_presence=value == "hasVariable")
        case "member":
            base, key = parts
            return lambda scope: None if (owner := base(scope)) is None else get_member(owner, key(scope))
        case "method":
            return _method(value, parts[0], parts[1:])
        case "function":
            return _function(value, parts)
        case "unary":
            (operand,) = parts
            if value == "empty":
                return lambda scope: is_empty(operand(scope))
            return lambda scope: not to_boolean(operand(scope))
        case "logic":
            return _logic(parts, decisive=value == "||")
        case "choice":
            test, chosen, otherwise = parts
            return lambda scope: chosen(scope) if to_boolean(test(scope)) else otherwise(scope)


def _is_arithmetic(tree: Tree) -> bool:
    return tree.form in ("unary", "binary") and tree.value in ARITHMETIC


def _calculation(tree: Tree) -> Evaluate:
    """Arithmetic whose result may still be a ratio."""
    if not _is_arithmetic(tree):
        return build(tree)
    if tree.form == "unary":
        operand = _calculation(tree.children[0])
        return lambda scope: negate(operand(scope))
    apply, (left, right) = ARITHMETIC[tree.value], map(_term if tree.value in "+-" else _calculation, tree.children)
    if tree.children[1].form == "constant":
        constant = tree.children[1].value
        return lambda scope: apply(left(scope), constant)
    return lambda scope: apply(left(scope), right(scope))


def _term(tree: Tree) -> Evaluate:
    """One side of + or -. As in sum(), a null variable or column adds nothing, but a key that is not there is wrong."""
    calculate = _calculation(tree)
    if tree.form in ("name", "look-up"):
        return lambda scope: 0 if (value := calculate(scope)) is None else value
    if tree.form != "member":
        return calculate
    base, key = map(build, tree.children)

    def evaluate(scope: Scope) -> Any:
        value = calculate(scope)
        if value is None and isinstance(row := base(scope), Mapping) and key_in(row, key(scope)) in row:
            return 0
        return value

    return evaluate


def _comparison(symbol: str, left: Evaluate, right: Evaluate) -> Evaluate:
    if symbol == "==":
        return lambda scope: equal(left(scope), right(scope))
    if symbol == "!=":
        return lambda scope: not equal(left(scope), right(scope))
    holds = COMPARE_ALIKE[symbol]
    return lambda scope: in_order(holds, left(scope), right(scope), scope)


def _variable(name: str) -> Evaluate:
    def evaluate(scope: Scope) -> Any:
        try:
            return scope[name]
        except KeyError:
            known = scope if isinstance(scope, dict | ChainMap) else ()  # other scopes promise only look-up
            raise Fault(f"there is no variable '{excerpt(name)}'{suggestion(name, known)}") from None

    return evaluate


def _look_up(name: str, *, only_presence: bool) -> Evaluate:
    def evaluate(scope: Scope) -> Any:
        try:
            value = scope[name]
        except KeyError:
            return False if only_presence else None
        return True if only_presence else value

    return evaluate


def _method(name: str, base: Evaluate, arguments: list[Evaluate]) -> Evaluate:
    if name not in METHOD_NAMES:
        raise Fault(f"there is no method {excerpt(name)}(){suggestion(name, METHOD_NAMES)}")

    def evaluate(scope: Scope) -> Any:
        owner = base(scope)
        if owner is None:
            return None
        may_pause()
        method = find_method(owner, name)
        least, most = argument_range(method)
        check_arguments(f"{name}()", len(arguments), least - 1, most - 1)
        return method(owner, *[argument(scope) for argument in arguments])

    return evaluate


def _function(name: str, arguments: list[Evaluate]) -> Evaluate:
    if name not in FUNCTIONS:
        raise Fault(f"there is no function {excerpt(name)}(){suggestion(name, FUNCTIONS)}")
    function = FUNCTIONS[name]
    least, most = argument_range(function)
    check_arguments(f"{name}()", len(arguments), least - 1, most - 1)

    def evaluate(scope: Scope) -> Any:
        may_pause()
        return function(scope, *[argument(scope) for argument in arguments])

    return evaluate


def _logic(operands: list[Evaluate], *, decisive: bool) -> Evaluate:
    def evaluate(scope: Scope) -> bool:
        for operand in operands:
            if to_boolean(operand(scope)) is decisive:
                return decisive
        return not decisive

    return evaluate
