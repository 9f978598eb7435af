from lxml import etree

from batonflow.engine.bpmn.camunda import variable_or_null
from batonflow.engine.bpmn.names import BATON, BPMN, CAMUNDA, Element
from batonflow.engine.bpmn.reading import Reading
from batonflow.engine.expressions import compile_text
from batonflow.engine.plan import Evaluate
from batonflow.schemas.errors import BadInput

INPUT_PARAMETERS = f"{BPMN}extensionElements/{CAMUNDA}inputOutput/{CAMUNDA}inputParameter"
PROPERTIES = f"{BPMN}extensionElements/{CAMUNDA}properties/{CAMUNDA}property"


def variable(name: str, default: object = None) -> Evaluate:
    look_up = variable_or_null(name)
    return lambda scope: default if (value := look_up(scope)) in (None, "") else value


class Rewrite:
    """One of Attemper's nodes while it is rewritten: its fields come out, and our inputs go in."""

    def __init__(self, reading: Reading, element: Element, warned: set[str]) -> None:
        self.element = element
        self._reading = reading
        self._warned = warned
        self.parameters = {each.get("name", "").strip(): each for each in element.iterfind(INPUT_PARAMETERS)}

    def property(self, name: str) -> str:
        values = (each.get("value", "") for each in self.element.iterfind(PROPERTIES) if each.get("name") == name)
        return next(values, "").strip()

    def take(self, name: str) -> Element | None:
        """Remove an input parameter. As a local it could read no secret, and would be kept in the journal."""
        parameter = self.parameters.pop(name, None)
        if parameter is not None and (holder := parameter.getparent()) is not None:
            holder.remove(parameter)
        return parameter

    def written(self, name: str) -> str | None:
        """A field's text, or None if it is omitted."""
        parameter = self.take(name)
        if parameter is not None and len(parameter):
            raise BadInput(f"has markup in the field {name}. Write it as text")
        return None if parameter is None else (parameter.text or "").strip()

    def field(self, name: str, default: str | None = None) -> str:
        """A field as input text. A variable of its name stands in for an omitted one, but not for an empty one."""
        text = self.written(name)
        if text is not None:
            return text or default or ""
        return f"${{{name}}}" if default is None else self.local(name, variable(name, default))

    def local(self, name: str, value: Evaluate | str) -> str:
        """Work a value out when the node is entered, and return the text that reads it."""
        evaluate = compile_text(value) if isinstance(value, str) else value
        if isinstance(value, str):
            self._reading.check_patterns(self.element, "expression", value)
        self._reading.added_locals.setdefault(self.element, []).append((name, evaluate))
        return f"${{{name}}}"

    def give(self, **inputs: str | bool | None) -> None:
        """Add inputs, except those that are empty or that the author has since written as baton:input."""
        holder = self.element.find(BPMN + "extensionElements")
        if holder is None:
            holder = etree.SubElement(self.element, BPMN + "extensionElements")
        present = {each.get("name") for each in holder.iterfind(BATON + "input")}
        for name, text in inputs.items():
            if text and name not in present:
                etree.SubElement(holder, BATON + "input", name=name).text = "true" if text is True else text

    def differs(self, cause: str, remedy: str) -> None:
        """Warn of a deliberate difference, once in a diagram."""
        if cause not in self._warned:
            self._warned.add(cause)
            self._reading.warn(self.element, f"differs from Attemper: {cause}", remedy)
