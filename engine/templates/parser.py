import re
from typing import Any

from batonflow.engine.expressions.faults import Fault, excerpt
from batonflow.engine.expressions.numbers import parse_decimal
from batonflow.engine.expressions.tokens import TokenReader
from batonflow.engine.templates import terms, values
from batonflow.engine.templates.patterns import pattern_faults
from batonflow.engine.templates.rendering import Compute
from batonflow.engine.templates.terms import Term
from batonflow.schemas.sentences import say

MAX_NESTING = 40

_TOKEN = re.compile(
    r"""\s*+(?:
      (?P<number>[0-9]+(?:\.[0-9]+)?)
    | (?P<raw>r"[^"]*+"|r'[^']*+')
    | (?P<name>(?:[^\W\d]|[$@])(?:[\w$@]|\\[-.:])*+)
    | (?P<text>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")
    | (?P<symbol>&[lg]t;=?|&amp;&amp;|\\(?:[lg]te?|and)|-&gt;|\.\.[<!*]?|\?\?|&&|\|\||->|/>|\+\+|--|[-+*/%=!<>]=
        |[-+*/%<>=!?:;.,()\[\]{}&|])
    | (?P<stray>.|\Z))""",
    re.VERBOSE | re.DOTALL,
)
_KEYWORDS = ("true", "false", "as", "in", "using")
_SPELLINGS = {
    "lt": "<",
    "lte": "<=",
    "gt": ">",
    "gte": ">=",
    "\\lt": "<",
    "\\lte": "<=",
    "\\gt": ">",
    "\\gte": ">=",
    "&lt;": "<",
    "&lt;=": "<=",
    "&gt;": ">",
    "&gt;=": ">=",
    "-&gt;": "->",
    "..!": "..<",
    "&": "&&",
    "&amp;&amp;": "&&",
    "\\and": "&&",
    "|": "||",
}
_LEVELS = (
    ("||",),
    ("&&",),
    ("==", "=", "!="),
    ("<", "<=", ">", ">="),
    ("..", "..<", "..*"),
    ("+", "-"),
    ("*", "/", "%"),
)
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols}
_STARTS_A_VALUE = ("number", "raw", "name", "text", "true", "false", "(", "[", "{", "-", "+", "!")
_ESCAPE = re.compile(r"\\(?:x([0-9A-Fa-f]{1,4})|(.))", re.DOTALL)
_ESCAPED = dict(zip("\"'\\nrtbflga{=", "\"'\\\n\r\t\b\f<>&{=", strict=True))
_LAMBDA = re.compile(r"(?:([^\W\d]\w*+)|\(\s*+([^\W\d]\w*+)\s*+\))\s*+(?:->|-&gt;)")
_NAMED_ARGUMENT = re.compile(r"\s*+=(?!=)")
_CAPITAL = re.compile(r"(?<=[a-z])[A-Z]")


def snake_case(name: str) -> str:
    return _CAPITAL.sub(lambda capital: f"_{capital[0].lower()}", name)


def _unescape(match: re.Match[str]) -> str:
    if match[1]:
        return chr(int(match[1], 16))
    if match[2] not in _ESCAPED:
        raise Fault(say("{match} is not an escape: write a backslash as \\\\", match=match[0]))
    return _ESCAPED[match[2]]


def _unescaped(written: str) -> str:
    """As in Java, \\x gives a UTF-16 unit, and a pair of them may make one character."""
    try:
        return _ESCAPE.sub(_unescape, written).encode("utf-16-le", "surrogatepass").decode("utf-16-le")
    except UnicodeError:
        raise Fault(
            say("an escape from \\xD800 to \\xDFFF is half of a character. Write the character itself")
        ) from None


def _constant(value: Any) -> Term:
    return Term(lambda rendering: value, form="literal")


class Parser(TokenReader):
    """Reads the expressions inside one tag or interpolation."""

    pattern = _TOKEN

    def __init__(self, source: str, start: int, *, in_tag: bool) -> None:
        self.in_tag = in_tag
        self.names: set[str] = set()
        self.pattern_faults: list[str] = []
        self.loops: set[str] = set()  # names that must be loop variables, as x in x?index
        self.brackets = 0
        super().__init__(source, start)

    def classify(self) -> None:
        self.brackets += (self.text in ("(", "[")) - (self.text in (")", "]"))
        if self.in_tag and not self.brackets and self.text in (">", ">=", "/>"):
            self.kind, self.text = "end", self.text.removesuffix("=")
            self.end = self.start + len(self.text)
        elif self.kind == "symbol" or self.text in _KEYWORDS or self.text in _SPELLINGS:
            self.kind = _SPELLINGS.get(self.text, self.text)

    def cause_of_stray(self) -> str | None:
        return None if self.text else f"{'a tag' if self.in_tag else '${'} is not closed"

    def name(self) -> str:
        return self.expect("name").replace("\\", "")

    def at_named_argument(self) -> bool:
        return self.kind == "name" and bool(_NAMED_ARGUMENT.match(self.source, self.end))

    def located(self, start: int, compute: Compute, form: str = "") -> Term:
        return Term(compute, excerpt(self.source[start : min(self.passed, start + 1000)]), form)

    def placed(self, start: int, term: Term) -> Term:
        return self.located(start, term.compute, term.form)._replace(unrounded=term.unrounded)

    def expression(self, lowest: int = 0) -> Term:
        start = self.start
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise Fault(say("an expression is nested more than {most} levels deep", most=MAX_NESTING))
        term = self.unary()
        while (level := _PRECEDENCE.get(symbol := self.kind, -1)) >= lowest:
            self.advance()
            is_open = symbol == ".." and self.kind not in _STARTS_A_VALUE
            right = _constant(values.LONGEST_RANGE) if is_open else self.expression(level + 1)
            if symbol in values.ARITHMETIC:
                term = self.placed(start, terms.arithmetic(symbol, term, right))
                continue
            compute = terms.binary("==" if symbol == "=" else symbol, term.required(), right.required())
            term = self.located(start, compute, "open_range" if is_open or symbol == "..*" else "")
        self.nesting -= 1
        return term

    def unary(self) -> Term:
        start = self.start
        if self.kind not in ("!", "-", "+"):
            return self.suffixes()
        symbol = self.advance()
        operand = self.expression(len(_LEVELS)).required()
        if symbol == "!":
            return self.located(start, lambda rendering: not values.as_boolean(operand(rendering)))
        return self.located(start, lambda rendering: values.ARITHMETIC[symbol](0, values.as_number(operand(rendering))))

    def suffixes(self) -> Term:
        start = self.start
        term = self.placed(start, self.primary())
        while compute := self.suffix(term):
            term = self.located(start, compute)
        return term

    def suffix(self, term: Term) -> Compute | None:
        if self.accept("."):
            base, name = term.required(), self.key()
            return lambda rendering: (it if type(it := base(rendering)) is dict else values.as_map(it)).get(name)
        if self.accept("["):
            base, key = term.required(), self.enclosed("]", self.expression)
            index, clip = key.required(), key.form == "open_range"
            return lambda rendering: values.item_of(rendering, base(rendering), index(rendering), clip=clip)
        if self.accept("("):
            return terms.call(term, self.listed(")", self.expression))
        if self.accept("??"):
            return terms.exists(term)
        if self.accept("?"):
            name = snake_case(self.name())
            if name in terms.LOOP_BUILT_INS:
                self.loops.add(term.source)
            arguments = self.built_in_arguments(name)
            self.pattern_faults += pattern_faults(name, arguments)
            return terms.built_in(name, term, arguments)
        if self.accept("!"):
            # As in FreeMarker, the default reaches as far as it can: a!1 + 2 is a!(1 + 2).
            is_bare = self.kind not in _STARTS_A_VALUE or self.at_named_argument()
            return terms.with_default(term, None if is_bare else self.expression().compute)
        return None

    def key(self) -> str:
        return self.advance() if self.text.isidentifier() else self.name()

    def built_in_arguments(self, name: str) -> list[Term]:
        if name in ("string", "date", "time", "datetime"):
            if self.accept("."):
                return [_constant(self.key())]
            if self.accept("["):
                return [self.enclosed("]", self.expression)]
        return self.listed(")", self.argument) if self.accept("(") else []

    def argument(self) -> Term:
        start = self.start
        if not (match := _LAMBDA.match(self.source, start)):
            return self.expression()
        while self.kind != "->":
            self.advance()
        self.advance()
        parameter, outer, self.names = match[1] or match[2], self.names, set()
        body = self.expression().required()
        self.names = outer | (self.names - {parameter})
        return self.located(start, lambda rendering: lambda item: rendering.within({parameter: item}, body), "lambda")

    def primary(self) -> Term:
        match self.kind:
            case "name":
                self.names.add(name := self.name())
                return Term(terms.variable(name), form="name")
            case "number":
                number = parse_decimal(digits := self.advance())
                return _constant(number if "." in digits else int(number))
            case "true" | "false":
                return _constant(self.advance() == "true")
            case "raw":
                return _constant(self.advance()[2:-1])
            case "text":
                return self.string(self.advance()[1:-1])
            case "(":
                self.advance()
                return self.enclosed(")", self.expression)._replace(form="parenthesised")
            case "[":
                self.advance()
                items = [item.required() for item in self.listed("]", self.expression)]
                return Term(lambda rendering: [rendering.keep(item(rendering)) for item in items])
            case "{":
                self.advance()
                entries = self.listed("}", self.entry)
                return Term(lambda rendering: dict(entry.compute(rendering) for entry in entries))
            case ".":
                self.advance()
                raise Fault(say("the special variable .{text} is not supported", text=excerpt(self.text)))
        raise self.unexpected("a value")

    def entry(self) -> Term:
        key = self.expression().required()
        self.expect(":")
        value = self.expression().required()
        return Term(
            lambda rendering: (rendering.keep(values.as_string(key(rendering))), rendering.keep(value(rendering)))
        )

    def string(self, written: str) -> Term:
        text = _unescaped(written)
        if "${" not in written:
            return _constant(text)
        parts: list[Compute] = []
        position = 0
        while (opening := text.find("${", position)) >= 0:
            inner = Parser(text, opening + 2, in_tag=False)
            parts += _constant(text[position:opening]).compute, inner.expression().required()
            inner.require("}")
            self.names |= inner.names
            self.loops |= inner.loops
            self.pattern_faults += inner.pattern_faults
            self.tokens += inner.tokens
            position = inner.end
        parts.append(_constant(text[position:]).compute)
        return Term(lambda rendering: values.concatenate(rendering, [part(rendering) for part in parts]))
