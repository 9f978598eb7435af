"""Recognises an expression that only adds to a variable, so that what it added can be told from what was there."""

from collections.abc import Collection

from batonflow.engine.expressions.closures import walk
from batonflow.engine.expressions.parser import Tree, parse_expression


def adds_to(name: str, source: str, sums: Collection[str] = (), others: Collection[str] = ()) -> bool:
    """True for `${total + x}` and the like. The source must compile.

    `sums` are names that hold the variable with something added, and `others` are made from it in any other way.
    """
    if not source.startswith(("${", "#{")):
        return False
    tree, end = parse_expression(source, 2)
    return end == len(source) and _adds_to({name, *sums}, {name, *sums, *others}, tree)


def _adds_to(sums: set[str], related: set[str], tree: Tree) -> bool:
    def is_related(part: Tree) -> bool:
        return any(each.form == "name" and each.value in related for each in walk(part))

    if tree.form == "binary" and tree.value in ("+", "-"):
        left, right = tree.children
        if tree.value == "+" and is_related(right):
            left, right = right, left
        return not is_related(right) and _adds_to(sums, related, left)
    if tree.form == "choice":
        test, *branches = tree.children
        return not is_related(test) and all(_adds_to(sums, related, branch) for branch in branches)
    return tree.form == "name" and tree.value in sums
