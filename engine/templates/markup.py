"""Splits a template into text, interpolations and tags, and reads what each tag says."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from batonflow.engine.expressions.faults import Fault, excerpt, suggestion
from batonflow.engine.expressions.text import FAILURES, cause_of
from batonflow.engine.templates import terms
from batonflow.engine.templates.parser import Parser, snake_case
from batonflow.engine.templates.patterns import pattern_faults
from batonflow.engine.templates.rendering import DEFAULT_SETTINGS, Compute, PlacedFault
from batonflow.engine.templates.terms import Term
from batonflow.engine.templates.values import ARITHMETIC
from batonflow.schemas.sentences import say

MAX_TAGS = 50_000

_OPENING = re.compile(r"[$#]\{|<#--|<(/?)(?:#([A-Za-z_]+)|@(?=[^\W\d]|>))")
_NOPARSE_END = re.compile(r"</#no[pP]arse\s*>")
_WORDS_IN_A_STEP = 4


@dataclass(slots=True)
class Token:
    """A piece of text, an interpolation or a tag."""

    kind: str  # text, ${, comment, @, a directive's name, or / and the name that it closes
    position: int
    text: str = ""  # of plain text; or the name of what is defined, called, captured or set
    values: list[Compute] = field(default_factory=list)
    named: dict[str, Compute | None] = field(default_factory=dict)  # parameters or arguments
    assignments: list[tuple[str, Compute]] = field(default_factory=list)
    binds: list[str] = field(default_factory=list)  # loop variables
    reads: set[str] = field(default_factory=set)
    loops: set[str] = field(default_factory=set)  # those that it reads as loop variables
    pattern_faults: list[str] = field(default_factory=list)
    has_body: bool = False
    spans_lines: bool = False
    weight: int = 1  # in steps


def read_tokens(source: str) -> list[Token]:
    tokens = []
    position = tags = 0
    while match := _OPENING.search(source, position):
        tags += 1
        if match.start() > position:
            tokens.append(Token("text", position, source[position : match.start()]))
        try:
            if tags > MAX_TAGS:
                raise Fault(
                    say("the template has more than {most} tags and interpolations", most=format(MAX_TAGS, ","))
                )
            token, position = _read_markup(source, match)
            token.spans_lines = "\n" in source[match.start() : position]
            tokens.append(token)
            if token.kind == "noparse":
                if not (end := _NOPARSE_END.search(source, position)):
                    raise Fault(say("<#noparse> is not closed"))
                tokens += Token("text", position, source[position : end.start()]), Token("/noparse", end.start())
                position = end.end()
        except FAILURES as error:
            raise PlacedFault(match.start(), cause_of(error)) from None
    if position < len(source):
        tokens.append(Token("text", position, source[position:]))
    return tokens


def _read_markup(source: str, opening: re.Match[str]) -> tuple[Token, int]:
    if opening[0] == "<#--":
        if (end := source.find("-->", opening.end())) < 0:
            raise Fault(say("the comment is not closed"))
        return Token("comment", opening.start()), end + 3
    if opening[0] == "#{":
        raise Fault(say("#{...} is not supported: write ${...}"))
    name = "${" if opening[0] == "${" else snake_case(opening[2] or "@").replace("else_if", "elseif")
    name = "noparse" if name == "no_parse" else name
    if name not in _READERS:
        raise Fault(
            say("the directive <#{name}> is not supported{hint}", name=excerpt(name), hint=suggestion(name, _READERS))
        )
    token = Token(f"/{name}" if opening[1] else name, opening.start(), has_body=name in _WITH_BODY and not opening[1])
    parser = Parser(source, opening.end(), in_tag=name != "${")
    if not opening[1]:
        _READERS[name](parser, token)
    elif name == "@" and parser.kind == "name":
        token.text = parser.name()
    parser.require("}" if name == "${" else "end")
    if name == "@" and parser.text == "/>":
        token.has_body = False
    token.reads, token.loops, token.pattern_faults = parser.names, parser.loops, parser.pattern_faults
    token.weight += parser.tokens // _WORDS_IN_A_STEP
    return token, parser.end


def _nothing(parser: Parser, token: Token) -> None:
    pass


def _value(parser: Parser, token: Token) -> None:
    token.values.append(parser.expression().required())


def _values(parser: Parser, token: Token) -> None:
    while parser.kind not in ("end", ";"):
        token.values.append(parser.expression().compute)
        parser.accept(",")


def _loop_variables(parser: Parser, token: Token) -> None:
    token.binds.append(parser.name())
    while parser.accept(","):
        token.binds.append(parser.name())


def _items(parser: Parser, token: Token) -> None:
    parser.expect("as")
    _loop_variables(parser, token)
    if len(token.binds) > 2:
        raise Fault(say("a loop has one variable, or two for a map's keys and values"))


def _list(parser: Parser, token: Token) -> None:
    _value(parser, token)
    if parser.kind != "end":
        _items(parser, token)


def _assignments(parser: Parser, token: Token) -> None:
    name = parser.name()
    if parser.kind == "end":
        token.text, token.has_body = name, True
        return
    while True:
        token.assignments.append((name, _assigned_value(parser, name)))
        parser.accept(",")
        if parser.kind == "end":
            return
        name = parser.name()


def _assigned_value(parser: Parser, name: str) -> Compute:
    symbol = parser.kind
    if symbol not in ("++", "--", "+=", "-=", "*=", "/=", "%="):
        parser.expect("=")
        return parser.expression().required()
    parser.advance()
    parser.names.add(name)
    current = Term(terms.variable(name), name)
    if symbol in ("++", "--"):
        read = current.required()
        return lambda rendering: ARITHMETIC[symbol[0]](read(rendering), 1)
    return terms.arithmetic(symbol[0], current, parser.expression()).compute


def _definition(parser: Parser, token: Token) -> None:
    token.text = parser.name()
    is_parenthesised = parser.accept("(")
    while parser.kind == "name":
        name = parser.name()
        token.named[name] = parser.expression().required() if parser.accept("=") else None
        parser.accept(",")
    if is_parenthesised:
        parser.expect(")")
    parser.names -= token.named.keys()


def _call(parser: Parser, token: Token) -> None:
    token.text = parser.name()
    while parser.at_named_argument():
        name = parser.name()
        parser.advance()
        token.named[name] = parser.expression().compute
        parser.accept(",")
    if not token.named:
        _values(parser, token)
    if parser.accept(";"):
        _loop_variables(parser, token)


def _setting(parser: Parser, token: Token) -> None:
    token.text = snake_case(parser.name())
    if token.text not in DEFAULT_SETTINGS:
        raise Fault(
            say(
                "the setting {text} is not supported. These are: {default_settings}",
                text=excerpt(token.text),
                default_settings=", ".join(DEFAULT_SETTINGS),
            )
        )
    parser.expect("=")
    value = parser.expression()
    parser.pattern_faults += pattern_faults(token.text, [value])
    token.values.append(value.required())


_READERS: dict[str, Callable[[Parser, Token], None]] = {
    **dict.fromkeys(("${", "if", "elseif", "switch", "case"), _value),
    **dict.fromkeys(("else", "default", "sep", "break", "continue", "compress", "noparse"), _nothing),
    **dict.fromkeys(("t", "lt", "rt", "nt"), _nothing),
    **dict.fromkeys(("assign", "local", "global"), _assignments),
    **dict.fromkeys(("macro", "function"), _definition),
    **dict.fromkeys(("nested", "return"), _values),
    "list": _list,
    "items": _items,
    "setting": _setting,
    "@": _call,
}
_WITH_BODY = ("if", "switch", "list", "items", "macro", "function", "compress", "noparse", "@")
