"""JSON with expressions in it. It is parsed before any value exists, so no value can change its structure."""

import hashlib
import re
from typing import Any

from batonflow.engine.expressions import compile_text, split_text
from batonflow.engine.expressions.faults import Fault, describe
from batonflow.engine.inputs.conversion import Parts, filled, plain
from batonflow.engine.plan import Evaluate, Scope
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.schemas.values import decode_json, normalise

_ESCAPE_OR_QUOTE = re.compile(r'\\.|"', re.DOTALL)
_ESCAPE = re.compile(r"(\\\\(?=[$#]\{))|\\.", re.DOTALL)
_BYTE_POSITION = re.compile(r" \(byte \d+\)")


def is_json(text: str) -> bool:
    return text.startswith(("{", "["))


def compile_json(text: str) -> Evaluate:
    if not is_json(text):
        return compile_text(text)
    # In "C:\\${folder}" the second backslash is JSON's own, and does not escape the expression.
    parts = split_text(_ESCAPE.sub(lambda match: r"\u005c" if match[1] else match[0], text))
    template = _Template(hashlib.sha256(text.encode(errors="replace")).hexdigest())  # a text cannot hold its own hash
    try:
        document = normalise(decode_json(template.stand_in_for(parts)))
    except BadInput as error:
        cause = _BYTE_POSITION.sub("", str(error)) if template.expressions else error
        raise Fault(
            say(
                "{cause}. Text that starts with {text} is JSON, where each ${...} is a value or lies inside a string",
                cause=cause,
                text=text[0],
            )
        ) from None
    return template.build(document)


class _Template:
    def __init__(self, marker: str) -> None:
        self.marker = marker
        self.expressions: list[Evaluate] = []
        self.whole_values: dict[str, Evaluate] = {}

    def stand_in_for(self, parts: Parts) -> str:
        """The text as real JSON, with a marked number in place of each expression."""
        pieces = []
        in_string = False
        for part in parts:
            if isinstance(part, str):
                in_string ^= _ESCAPE_OR_QUOTE.findall(part).count('"') % 2 == 1
                pieces.append(part)
                continue
            stand_in = f"<{self.marker}>{len(self.expressions)}<{self.marker}>"
            self.expressions.append(part)
            if not in_string:
                self.whole_values[stand_in] = part
            pieces.append(stand_in if in_string else f'"{stand_in}"')
        return "".join(pieces)

    def build(self, node: Any) -> Evaluate:
        if isinstance(node, list):
            items = list(map(self.build, node))
            return lambda scope: [item(scope) for item in items]
        if isinstance(node, dict):
            return self.build_object(node)
        if isinstance(node, str) and (evaluate := self.whole_values.get(node)):
            return lambda scope: plain(evaluate(scope))
        return self.build_string(node) if isinstance(node, str) else lambda scope: node

    def build_object(self, node: dict[str, Any]) -> Evaluate:
        entries = [(self.build_string(key), self.build(value)) for key, value in node.items()]

        def evaluate(scope: Scope) -> dict[str, Any]:
            built = {}
            for key_of, value_of in entries:
                if (key := key_of(scope)) in built:
                    raise Fault(say("{key} would be a key twice in one JSON object", key=describe(key)))
                built[key] = value_of(scope)
            return built

        return evaluate

    def build_string(self, text: str) -> Evaluate:
        if self.marker not in text:
            return lambda scope: text
        split = enumerate(text.split(f"<{self.marker}>"))
        pieces = [self.expressions[int(piece)] if index % 2 else piece for index, piece in split]
        return lambda scope: filled(pieces, scope)
