"""Recognises an expression that only adds to a variable, so that what it added can be told from what was there."""

from batonflow.engine.expressions.closures import walk
from batonflow.engine.expressions.parser import Tree, parse_expression


def adds_to(name: str, source: str) -> bool:
    """True for `${total + x}` and the like. The source must compile."""
    if not source.startswith(("${", "#{")):
        return False
    tree, end = parse_expression(source, 2)
    return end == len(source) and _adds_to(Tree("name", name), tree)


def _adds_to(variable: Tree, tree: Tree) -> bool:
    if tree.form == "binary" and tree.value in ("+", "-"):
        left, right = tree.children
        if tree.value == "+" and variable in walk(right):
            left, right = right, left
        return variable not in walk(right) and _adds_to(variable, left)
    if tree.form == "choice":
        test, *branches = tree.children
        return variable not in walk(test) and all(_adds_to(variable, branch) for branch in branches)
    return tree == variable
