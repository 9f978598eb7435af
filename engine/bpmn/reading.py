"""One reading of a process: the problems found, and which markup was understood.

Markup is taken through a Reading, which notes it. Whatever is left at the end is refused (see unsupported.py), so
nothing that the author wrote can be skipped in silence.
"""

from collections.abc import Callable, Iterator
from typing import Literal, TypeVar

from batonflow.engine.bpmn.document import line_of, refusal
from batonflow.engine.bpmn.names import BPMN, Element, display
from batonflow.engine.expressions import compile_condition, compile_text, is_constant
from batonflow.engine.expressions.patterns import check_date_patterns
from batonflow.engine.plan import Evaluate, Node, Scope
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.sentences import say

T = TypeVar("T")

_CONTAINERS = (BPMN + "process", BPMN + "subProcess")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
# Modellers stamp XPath, the standard's default, on whatever is typed.
_EXPRESSION_LANGUAGES = ("juel", "el", "http://www.w3.org/1999/xpath")
_LONGEST_QUOTE = 80
MAX_ERRORS = 1000


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def mention(node: Node) -> str:
    return say("{tag} {id} (line {line})", tag=node.tag, id=quoted(node.id), line=node.line)


def nothing(scope: Scope) -> None:
    """Evaluates to null. It also stands in for a faulty expression, in a plan that is about to be refused."""


class Reading:
    """Hands out a process's markup, and collects its problems."""

    def __init__(self, process: Element, *, is_new: bool = False) -> None:
        self.is_new = is_new
        self.problems: list[Problem] = []
        self.taken: dict[Element, set[str]] = {process: set()}  # each with the attributes that were read
        self.refused: set[Element] = set()  # reported as a whole, so what they hold needs no word
        self.added_locals: dict[Element, list[tuple[str, Evaluate]]] = {}  # by a translator
        self._errors = 0

    def error(self, element: Element, cause: str, remedy: str) -> None:
        """Raises BadInput once there are more errors than anyone would read."""
        self._errors += 1
        if self._errors > MAX_ERRORS:
            raise refusal(*self.in_line_order(), cut_short=True)
        self._report(element, cause, remedy, "error")

    def warn(self, element: Element, cause: str, remedy: str) -> None:
        self._report(element, cause, remedy, "warning")

    def refuse_if_new(self, element: Element, cause: str, remedy: str) -> None:
        """For a fault that a version which is already stored may have. That one must still load."""
        (self.error if self.is_new else self.warn)(element, cause, remedy)

    def refuse(self, element: Element, cause: str, remedy: str) -> None:
        self.refused.add(element)
        self.error(element, cause, remedy)

    def _report(self, element: Element, cause: str, remedy: str, severity: Literal["error", "warning"]) -> None:
        """`cause` continues a sentence that begins with the element's tag."""
        owner = element
        while owner.tag not in _CONTAINERS and (parent := owner.getparent()) is not None:
            if parent.tag in _CONTAINERS and owner.tag != BPMN + "extensionElements":
                break
            owner = parent
        subject = display(owner.tag)
        if name := " ".join(owner.get("name", "")[:_LONGEST_QUOTE].split()):
            subject += f" {quoted(name)}"
        if owner is not element:
            subject = say("{tag} in {subject}", tag=display(element.tag), subject=subject)
        ids = (owner.get("id"), owner.get("sourceRef"), *(above.get("id") for above in owner.iterancestors()))
        owner_id = next(filter(None, ids), None)
        self.problems.append(
            Problem(
                say("{subject} {cause}", subject=subject, cause=cause),
                remedy,
                owner_id,
                line_of(element),
                severity=severity,
            )
        )

    def in_line_order(self) -> list[Problem]:
        return sorted(self.problems, key=lambda problem: problem.line or 0)

    def take(self, element: Element) -> Element:
        self.taken.setdefault(element, set())
        return element

    def children(self, parent: Element, *tags: str) -> Iterator[Element]:
        return (self.take(child) for child in parent if child.tag in tags)

    def child(self, parent: Element, *tags: str) -> Element | None:
        """The one child with any of these tags."""
        found = list(self.children(parent, *tags))
        for extra in found[1:]:
            self.refuse(
                extra, say("comes after a {tag}, and only one is allowed", tag=display(found[0].tag)), say("Remove one")
            )
        return found[0] if found else None

    def extensions(self, parent: Element, tag: str) -> Iterator[Element]:
        for holder in self.children(parent, BPMN + "extensionElements"):
            yield from self.children(holder, tag)

    def attribute(self, element: Element, name: str) -> str:
        """The attribute's trimmed value. Modellers write unfilled fields as empty, so empty means absent."""
        self.taken[element].add(name)
        return element.get(name, "").strip()

    def text(self, element: Element) -> str:
        return (element.text or "").strip()

    def compiled(self, element: Element, what: str, compile_: Callable[[str], T], source: str) -> T | None:
        """Return `compile_(source)`, or report its BadInput and return None."""
        try:
            compiled = compile_(source)
        except BadInput as error:
            self.error(element, *_bad(what, error))
            return None
        self.check_patterns(element, what, source)
        return compiled

    def check_patterns(self, element: Element, what: str, source: str) -> None:
        try:
            check_date_patterns(source)
        except BadInput as error:
            self.refuse_if_new(element, *_bad(what, error))

    def setting(self, element: Element, name: str, parse: Callable[[str], T], default: T) -> T:
        text = self.attribute(element, name)
        value = self.compiled(element, display(name), parse, text) if text else None
        return default if value is None else value

    def flag(self, element: Element, name: str, default: bool = False) -> bool:
        return self.setting(element, name, _boolean, default)

    def integer(self, element: Element, name: str, default: int, least: int, most: int) -> int:
        def parse(text: str) -> int:
            if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
                raise BadInput(
                    say(
                        "{text} is not a whole number from {least} to {most}",
                        text=quoted(text),
                        least=least,
                        most=format(most, ","),
                    )
                )
            return int(text)

        return self.setting(element, name, parse, default)

    def expression(self, element: Element, source: str, what: str = "expression") -> Evaluate:
        return self.compiled(element, what, compile_text, source) or nothing

    def formula(self, element: Element) -> str:
        """The text of a BPMN expression element, or "" after reporting why it has none that can be used."""
        language, source = self.attribute(element, "language"), self.text(element)
        if language and language.lower() not in _EXPRESSION_LANGUAGES:
            remedy = say("Remove the language attribute and write a ${...} expression")
            self.refuse(
                element, say("is in the language {language}, which is not supported", language=quoted(language)), remedy
            )
            return ""
        if not source:
            self.error(element, say("is empty"), say("Fill it in or remove it"))
        return source

    def condition(self, element: Element) -> Callable[[Scope], bool] | None:
        source = self.formula(element)
        if source and is_constant(source) and source.lower() not in ("true", "false"):
            self.warn(
                element,
                say("is the plain text {source}, so it will fail", source=quoted(source)),
                say("Write it inside ${...}"),
            )
        return self.compiled(element, "condition", compile_condition, source) if source else None

    def variable_name(self, element: Element, attribute: str, *, required: bool = True) -> str:
        """The name of a variable that is to be set."""
        name = self.attribute(element, attribute)
        if required and not name:
            self.error(
                element, say("has no {attribute}", attribute=display(attribute)), say("Name the variable to set")
            )
        elif name == "run":
            self.error(element, say("sets 'run', which is the name of the run's own facts"), say("Choose another name"))
        elif "{" in name:
            self.error(
                element,
                say("has {name} for {attribute}", name=quoted(name), attribute=display(attribute)),
                say("Write a plain name, without ${...}"),
            )
        return name


def _bad(what: str, error: BadInput) -> tuple[str, str]:
    return say("has a bad {field}: {cause}", field=say(what), cause=error), say("Correct the {what}", what=say(what))


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise BadInput(say("{text} is neither true nor false", text=quoted(text)))
    return _BOOLEANS[text.lower()]
