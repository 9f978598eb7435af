"""Nests a template's tokens into steps, refusing any tag that is out of place."""

from batonflow.engine.expressions.faults import suggestion
from batonflow.engine.templates import steps
from batonflow.engine.templates.markup import Token
from batonflow.engine.templates.rendering import Macro, PlacedFault, Step
from batonflow.engine.templates.terms import OLD_LOOP_NAME

MAX_NESTING = 40
_ENDS_A_BLOCK = ("else", "elseif", "case", "default", "end")
_DOES_NOTHING = ("comment", "t", "lt", "rt", "nt")


def _shown(token: Token) -> str:
    slash, name = ("/", token.kind[1:]) if token.kind.startswith("/") else ("", token.kind)
    return f"<{slash}@{token.text}>" if name == "@" else f"<{slash}#{name}>"


class Builder:
    """Turns tokens into steps."""

    def __init__(self, tokens: list[Token]) -> None:
        self.pending = [Token("end", 0), *reversed(tokens)]
        self.open: list[Token] = []  # the tags around the current place, outermost first
        self.macros: dict[str, Macro] = {}
        self.names: set[str] = set()
        self.assigned: set[str] = set()
        self.calls: list[Token] = []
        self.lists_with_items: set[int] = set()  # by position

    def whole_template(self) -> Step:
        body = self.block()
        if (stray := self.pending[-1]).kind != "end":
            raise PlacedFault(stray.position, f"{_shown(stray)} has no opening tag")
        for call in self.calls:
            if call.text not in self.macros and call.text not in self.assigned:
                raise PlacedFault(call.position, f"there is no macro '{call.text}'{suggestion(call.text, self.macros)}")
        return body

    def block(self) -> Step:
        """Everything up to the next tag that closes or divides a directive."""
        built = []
        while (token := self.pending[-1]).kind not in _ENDS_A_BLOCK and not token.kind.startswith("/"):
            if step := self.step(self.take()):
                built.append((token, step))
        return steps.block(built)

    def take(self) -> Token:
        token = self.pending.pop()
        self.names.update(name for name in token.reads if not self.is_bound(name))
        for name in sorted(token.loops):
            if not any(name in tag.binds for tag in self.open if tag.kind != "@"):
                raise PlacedFault(token.position, f"{name} is not the variable of a <#list> around it")
        return token

    def is_bound(self, name: str) -> bool:
        old = OLD_LOOP_NAME.fullmatch(name)
        return any(
            name in tag.binds or (old and old[1] in tag.binds) or (tag.kind != "@" and name in tag.named)
            for tag in self.open
        )

    def inside(self, token: Token) -> Step:
        if len(self.open) >= MAX_NESTING:
            raise PlacedFault(token.position, f"directives are nested more than {MAX_NESTING} levels deep")
        self.open.append(token)
        body = self.block()
        self.open.pop()
        return body

    def close(self, token: Token) -> None:
        found = self.pending[-1]
        if found.kind == "end":
            raise PlacedFault(token.position, f"{_shown(token)} is not closed")
        if found.kind != f"/{token.kind}" or found.text not in ("", token.text):
            raise PlacedFault(found.position, f"found {_shown(found)} where {_shown(token)} should be closed")
        self.pending.pop()

    def body(self, token: Token) -> Step:
        body = self.inside(token)
        self.close(token)
        return body

    def around(self, token: Token, *kinds: str) -> Token:
        """The nearest open tag of these kinds. Only a macro's or function's own tags look out of it."""
        for tag in reversed(self.open):
            if tag.kind in kinds and (tag.kind != "list" or bool(tag.binds) != (token.kind == "items")):
                return tag
            if tag.kind in ("macro", "function"):
                break
        places = " or ".join(f"<#{kind}>" for kind in kinds)
        raise PlacedFault(token.position, f"{_shown(token)} belongs inside {places}")

    def step(self, token: Token) -> Step | None:
        match token.kind:
            case "text":
                return steps.text(token) if token.text else None
            case "${":
                return steps.interpolation(token)
            case "if":
                return steps.choice(self.branches(token))
            case "switch":
                return self.switch(token)
            case "list":
                return self.listing(token)
            case "items":
                self.lists_with_items.add(self.around(token, "list").position)
                return steps.items(token, self.body(token))
            case "sep":
                step = steps.separator(self.around(token, "list", "items").binds[0], self.inside(token))
                if self.pending[-1].kind == "/sep":
                    self.close(token)
                return step
            case "break" | "continue":
                self.around(token, "list", "items", *(("case", "default") if token.kind == "break" else ()))
                return steps.jump(token)
            case "return":
                if len(token.values) != (self.around(token, "macro", "function").kind == "function"):
                    raise PlacedFault(token.position, "<#return> gives one value in a function, and none in a macro")
                return steps.jump(token)
            case "assign" | "global" | "local":
                return self.assignment(token)
            case "macro" | "function":
                self.define(token)
            case "@":
                if not self.is_bound(token.text):
                    self.calls.append(token)
                return steps.macro_call(token, self.body(token) if token.has_body else None)
            case "nested":
                self.around(token, "macro")
                return steps.nested(token)
            case "setting":
                return steps.setting(token)
            case "compress":
                return steps.compressed(self.body(token))
            case "noparse":
                return self.body(token)
            case kind:
                assert kind in _DOES_NOTHING
        return None

    def branches(self, token: Token) -> list[tuple[Token, Step]]:
        branches = [(token, self.inside(token))]
        while branches[-1][0].kind != "else" and self.pending[-1].kind in ("elseif", "else"):
            branch = self.take()
            token.weight += branch.weight
            branches.append((branch, self.inside(branch)))
        self.close(token)
        return branches

    def switch(self, token: Token) -> Step:
        while (first := self.pending[-1]).kind == "comment" or (first.kind == "text" and not first.text.strip()):
            self.take()
        cases = []
        while self.pending[-1].kind in ("case", "default"):
            case = self.take()
            token.weight += case.weight
            cases.append((case, self.inside(case)))
        if not cases and first.kind != "/switch":
            raise PlacedFault(token.position, "<#switch> must start with <#case> or <#default>")
        self.close(token)
        return steps.switch(token, cases)

    def listing(self, token: Token) -> Step:
        body = self.inside(token)
        otherwise = self.inside(self.take()) if self.pending[-1].kind == "else" else None
        self.close(token)
        if not token.binds and token.position not in self.lists_with_items:
            raise PlacedFault(token.position, "<#list> needs 'as name', or an <#items as name> inside it")
        return steps.listing(token, body, otherwise)

    def assignment(self, token: Token) -> Step:
        if token.kind == "local":
            self.around(token, "macro", "function")
        assignments = token.assignments or [(token.text, steps.captured(self.body(token)))]
        self.assigned.update(name for name, _ in assignments)
        return steps.assignment(assignments, is_local=token.kind == "local")

    def define(self, token: Token) -> None:
        if any(tag.kind in ("macro", "function") for tag in self.open):
            raise PlacedFault(token.position, "a macro or function cannot be defined inside another")
        if token.loops:
            raise PlacedFault(token.position, "a parameter's default cannot look at a loop")
        outer, self.open = self.open, []
        self.macros[token.text] = Macro(token.text, token.kind == "function", token.named, self.body(token))
        self.open = outer
