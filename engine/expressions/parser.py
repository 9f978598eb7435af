"""Reads one expression into a tree."""

import re
from typing import Any, Literal, NamedTuple

from batonflow.engine.expressions.coercion import strict_integer
from batonflow.engine.expressions.faults import Fault
from batonflow.engine.expressions.numbers import as_fraction, parse_decimal
from batonflow.engine.expressions.tokens import TokenReader
from batonflow.schemas.sentences import say

MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""\s*+(?:
      (?P<decimal>(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)
    | (?P<integer>[0-9]+)
    | (?P<name>(?:[^\W\d]|\$)[\w$]*)
    | (?P<text>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")
    | (?P<symbol>&&|\|\||[=!<>]=|[-+*/%<>!?:.,()\[\]}])
    | (?P<stray>.|\Z))""",
    re.VERBOSE | re.DOTALL,
)
_SYMBOL_OF_WORD = {
    "and": "&&",
    "or": "||",
    "not": "!",
    "div": "/",
    "mod": "%",
    "empty": "empty",
    "instanceof": "instanceof",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_LEVELS = (("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="), ("+", "-"), ("*", "/", "%"))
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols}
_STRAY = {
    "": say("the closing } is missing"),
    "=": say("= is not an operator: compare with =="),
    "&": say("& is not an operator: write && or 'and'"),
    "|": say("| is not an operator: write || or 'or'"),
}

_LOOK_UPS = ("getVariable", "hasVariable")

Form = Literal["constant", "name", "look-up", "member", "method", "function", "unary", "binary", "logic", "choice"]


class Tree(NamedTuple):
    """A parsed expression, or a part of one."""

    form: Form
    value: Any  # the constant, name or operator
    children: tuple["Tree", ...] = ()
    depth: int = 1


def parse_expression(source: str, start: int) -> tuple[Tree, int]:
    """Read from just after `${` to the closing brace. Also return the position after it."""
    parser = _Parser(source, start)
    tree = parser.expression()
    parser.require("}")
    return tree, parser.end


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Fault(say("it is nested or chained more than {most} levels deep", most=MAX_DEPTH))


def _branch(form: Form, value: Any, *children: Tree) -> Tree:
    depth = 1 + max((child.depth for child in children), default=0)
    _check_depth(depth)
    return Tree(form, value, children, depth)


def _method(name: str, owner: Tree, arguments: list[Tree]) -> Tree:
    if name not in _LOOK_UPS or owner != Tree("name", "execution"):
        return _branch("method", name, owner, *arguments)
    match arguments:
        case [Tree("constant", str(variable))]:  # a computed name would let a run's values pick a secret
            return _branch("look-up", name, Tree("name", variable))
    raise Fault(say("execution.{name}() takes one name, written in quotes", name=name))


def _unquote(quoted: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        if match[1] not in ("\\", quoted[0]):
            raise Fault(say("{match} is not an escape: write a backslash as \\\\", match=match[0]))
        return match[1]

    return re.sub(r"(?s)\\(.)", unescape, quoted[1:-1])


class _Parser(TokenReader):
    pattern = _TOKEN

    def classify(self) -> None:
        if self.kind == "symbol":
            self.kind = self.text
        elif self.kind == "name":
            self.kind = "constant" if self.text in _CONSTANTS else _SYMBOL_OF_WORD.get(self.text, "name")

    def cause_of_stray(self) -> str | None:
        return _STRAY.get(self.text)

    def unexpected(self, wanted: str) -> Fault:
        fault = super().unexpected(wanted)
        miscased = self.kind == "name" and self.text.lower() in _SYMBOL_OF_WORD
        return (
            Fault(say("{fault} (did you mean '{text}'?)", fault=fault, text=self.text.lower())) if miscased else fault
        )

    def expression(self) -> Tree:
        self.nesting += 1
        _check_depth(self.nesting)
        tree = self.binary(0)
        if self.accept("?"):
            chosen = self.expression()
            self.expect(":")
            tree = _branch("choice", None, tree, chosen, self.expression())
        self.nesting -= 1
        return tree

    def binary(self, lowest: int) -> Tree:
        tree = self.unary()
        while (level := _PRECEDENCE.get(symbol := self.kind, -1)) >= lowest:
            if symbol in ("&&", "||"):
                operands = [tree]
                while self.accept(symbol):
                    operands.append(self.binary(level + 1))
                tree = _branch("logic", symbol, *operands)
            else:
                self.advance()
                tree = _branch("binary", symbol, tree, self.binary(level + 1))
        return tree

    def unary(self) -> Tree:
        symbols = []
        while self.kind in ("-", "!", "empty"):
            symbols.append(self.kind)
            self.advance()
        tree = self.members(self.primary())
        for symbol in reversed(symbols):
            tree = _branch("unary", symbol, tree)
        return tree

    def members(self, tree: Tree) -> Tree:
        while True:
            if self.accept("."):
                if self.kind != "name":
                    raise self.unexpected(
                        say("a name, or ['{text}'],", text=self.text) if self.text.isalpha() else say("a name")
                    )
                key = Tree("constant", self.advance())
            elif self.accept("["):
                key = self.enclosed("]", self.expression)
            else:
                return tree
            if key.form == "constant" and self.accept("("):
                tree = _method(str(key.value), tree, self.arguments())
            else:
                tree = _branch("member", None, tree, key)

    def arguments(self) -> list[Tree]:
        return self.listed(")", self.expression)

    def primary(self) -> Tree:
        match self.kind:
            case "name":
                name = self.advance()
                return _branch("function", name, *self.arguments()) if self.accept("(") else Tree("name", name)
            case "integer":
                return Tree("constant", strict_integer(self.advance()))
            case "decimal":
                return Tree("constant", as_fraction(parse_decimal(self.advance())))
            case "text":
                return Tree("constant", _unquote(self.advance()))
            case "constant":
                return Tree("constant", _CONSTANTS[self.advance()])
            case "(":
                self.advance()
                return self.enclosed(")", self.expression)
        raise self.unexpected(say("a value"))
