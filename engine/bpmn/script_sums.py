"""Which variables a script only adds to, as far as its text shows.

The difference that it makes to such a name is its share of a total. For any other formula that difference depends on
the value that the script was given, so what is not plainly a sum does not count as one.
"""

import re
from collections.abc import Iterator
from itertools import islice, repeat, takewhile
from typing import NamedTuple

_NAME = r"([A-Za-z_]\w{0,99})"
_ADDED_TO = re.compile(rf"""\b{_NAME}["'\])}} ]{{0,6}}(?:\+|-[ =$])""")
_ADDED_ON_RIGHT = re.compile(rf"""\b{_NAME} {{0,2}}=[^=\n;]{{1,200}}?\+ {{0,3}}(?:\$\{{?)?\1\b""")

# Each language's ways to name a variable, turned into its bare name.
_PLAINER = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"(?m)^[ \t]{0,200}(?:#|//).*|[ \t]#[ \t].*", ""),
        (r"\\n", ";"),
        (r"\.(?=format\()", " "),
        (rf"""setVariable(?:Local)?\( ?["']{_NAME}["'] ?,""", r"(\1 ="),
        (rf"""["']{_NAME}["'] ?(?::|=>)""", r" \1 ="),
        (rf"""(?<![\w.])[\w.]{{1,60}}[\[({{]["']{_NAME}["'](?:, ?["']?[\w.]{{0,20}}["']?)?[\])}}]""", r" \1 "),
        (rf"(?:process\.env\.|\$env:|\$ENV(?=\{{))|%{_NAME}%", r" \1"),
        (r"""["'] % |%[.\d]{0,6}[sdf]\b|\{(?::[.\d]{0,6}[df])?\}|:-(?=\d{1,20}\})""", " "),
        (r"\.(?:to[A-Z_]\w{0,20}|quantize|setScale)(?:\((?:[^()]{0,40}\([^()]{0,40}\))?[^()]{0,60}\))?", ""),
    )
]
_TOKEN = re.compile(
    r"[A-Za-z_]\w*\(?|\d+(?:\.\d+)?|[=!<>]=|>>|&&|\|\||(?:\*\*|//|[-+*/%^])?=|[-+*/%^.,;:?<>()\[\]{}\n]"
)
_SCALING = frozenset("*/%^.")
_ALTERNATIVES = frozenset(("if", "else", "?", ":", ","))
_ENDS = frozenset((";", "\n", ">", ">>", "&&"))
_CLOSERS = frozenset(")]}")
_CONVERSIONS = frozenset(("int(", "float(", "str(", "round(", "format(", "Decimal(", "BigDecimal(", "Integer("))
_CONVERSIONS |= {"Number(", "String(", "parseInt(", "parseFloat(", "valueOf("}
_LONGEST_READ = 100_000
_LONGEST_FORMULA = 100  # in tokens
_MOST_SUMS = 100


class _Assignment(NamedTuple):
    name: str
    operator: str
    formula: list[str]


def script_sums(source: str) -> frozenset[str]:
    if len(source) > _LONGEST_READ or not ("+" in source or "-" in source):
        return frozenset()
    for pattern, plain in _PLAINER:
        source = pattern.sub(plain, source)
    names = {*_ADDED_TO.findall(source), *_ADDED_ON_RIGHT.findall(source)}
    assignments = list(_assignments(_TOKEN.findall(source))) if names else []
    assigned = sorted(names.intersection(each.name for each in assignments))
    return frozenset(name for name in assigned[:_MOST_SUMS] if _is_only_added_to(name, assignments))


def _opens(token: str) -> bool:
    return token[-1] in "([{"


def _assigns(token: str) -> bool:
    return token[-1] == "=" and token not in ("==", "!=", "<=", ">=")


def _assignments(tokens: list[str]) -> Iterator[_Assignment]:
    for at, operator in enumerate(tokens):
        if at and _assigns(operator):
            following = tokens[at + 1 : at + _LONGEST_FORMULA]
            targets = _targets(tokens[max(at - _LONGEST_FORMULA, 0) : at])
            formulas = list(islice(_formulas(following), len(targets)))
            if len(formulas) < len(targets) or not all(formulas):  # as in "total=%d", whose value comes later
                formulas = [list(takewhile("\n".__ne__, following))] * len(targets)
            yield from map(_Assignment, targets, repeat(operator), formulas)


def _targets(before: list[str]) -> list[str]:
    """There are several in a line such as `a, b = 1, 2`."""
    line = list(takewhile("\n".__ne__, reversed(before)))[::-1] if before[-2:-1] == [","] else []
    is_list = len(line) % 2 and set(line[1::2]) == {","} and all(map(str.isidentifier, line[::2]))
    return line[::2] if is_list else before[-1:]


def _formulas(following: list[str]) -> Iterator[list[str]]:
    """The values of one assignment, which commas separate."""
    formula: list[str] = []
    depth = 0
    for token in following:
        if not depth and _assigns(token):
            del formula[-1:]
        if not depth and (token in _ENDS or token in _CLOSERS or _assigns(token)):
            break
        depth += _opens(token) - (token in _CLOSERS)
        if not depth and token == ",":
            yield formula
            formula = []
        elif token != "\n":
            formula.append(token)
    yield formula


def _is_only_added_to(name: str, assignments: list[_Assignment]) -> bool:
    sums = {name}  # these hold it with something added
    others: set[str] = set()  # and these are made from it in any other way
    for target, operator, formula in assignments:
        if operator != "=":
            formula = [target, operator[0], "(", *formula, ")"]
        is_related = not (sums.isdisjoint(formula) and others.isdisjoint(formula))
        if is_related and others.isdisjoint(formula) and _is_sum(formula, sums):
            sums.add(target)
        elif target == name:
            return False
        elif is_related or target in sums:
            others.add(target)
    return True


def _is_sum(formula: list[str], sums: set[str]) -> bool:
    """Each alternative has the old value at most once, as a term that is added."""
    has_term, brackets = False, _brackets(formula)
    for at, token in enumerate(formula):
        if token in _ALTERNATIVES:
            has_term = False
        elif token in sums:
            if has_term or not _is_added(formula, brackets, at):
                return False
            has_term = True
    return True


def _brackets(formula: list[str]) -> dict[int, int]:
    """Where each one closes."""
    brackets: dict[int, int] = {}
    opened: list[int] = []
    for index, token in enumerate(formula):
        if _opens(token):
            opened.append(index)
        elif token in _CLOSERS and opened:
            brackets[opened.pop()] = index
    return brackets | dict.fromkeys(opened, len(formula))


def _is_added(formula: list[str], brackets: dict[int, int], at: int) -> bool:
    """Neither the token nor any bracket around it is scaled, subtracted or given to an unknown function."""
    for first, last in [(at, at), *(span for span in brackets.items() if span[0] < at < span[1])]:
        if first < at and len(formula[first]) > 1 and formula[first] not in _CONVERSIONS:
            return False
        while formula[first] in _CONVERSIONS and first > 1 and formula[first - 1] == ".":  # as in decimal.Decimal(
            first -= 2
        before, after = formula[max(first - 1, 0) : first], formula[last + 1 : last + 2]
        if before == ["-"] or not _SCALING.isdisjoint(before + after):
            return False
    return True
