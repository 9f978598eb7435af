"""Multi-instance and standard loops."""

from collections import ChainMap
from decimal import Decimal
from typing import Any

from batonflow.engine.bpmn import camunda
from batonflow.engine.bpmn.names import BATON, BPMN, Element
from batonflow.engine.bpmn.reading import Reading, nothing, quoted
from batonflow.engine.expressions import compile_text, is_constant
from batonflow.engine.plan import Evaluate, Loop, Scope
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import DEFAULT_LOOP_WIDTH, MAX_LOOP_ITEMS
from batonflow.schemas.sentences import say

_STANDARD = BPMN + "standardLoopCharacteristics"


def read_loop(reading: Reading, activity: Element) -> Loop | None:
    element = reading.child(activity, BPMN + "multiInstanceLoopCharacteristics", _STANDARD)
    if element is None:
        return None
    if element.tag == _STANDARD:
        return _read_standard_loop(reading, element)
    loop = Loop(
        sequential=reading.flag(element, "isSequential"),
        width=reading.integer(element, BATON + "width", DEFAULT_LOOP_WIDTH, 1, MAX_LOOP_ITEMS),
        collect_into=reading.variable_name(element, BATON + "collectInto", required=False) or None,
    )
    _read_passes(reading, element, loop)
    if (completion := reading.child(element, BPMN + "completionCondition")) is not None:
        loop.completion = reading.condition(completion)
    collect = reading.attribute(element, BATON + "collect")
    if loop.collect_into:
        loop.collect = reading.expression(element, collect or "${result}", "baton:collect")
    elif collect:
        reading.error(
            element, say("has baton:collect but no baton:collectInto"), say("Name the variable that gets the list")
        )
    return loop


def _read_standard_loop(reading: Reading, element: Element) -> Loop:
    """It runs as a sequential loop with the most passes that it may have, which its condition ends early."""
    tests_before = reading.flag(element, "testBefore")
    maximum = reading.integer(element, "loopMaximum", 0, 1, MAX_LOOP_ITEMS)
    written = reading.child(element, BPMN + "loopCondition")
    condition = None if written is None else reading.condition(written)
    if written is None and not reading.attribute(element, "loopMaximum"):
        reading.error(element, say("would never end"), say("Give it a loopCondition or a loopMaximum"))

    def goes_on(scope: Scope, done: int) -> bool:
        return condition is None or condition(ChainMap({"loopCounter": done}, scope))  # type: ignore[arg-type]

    def count(scope: Scope) -> int:
        return 0 if tests_before and not goes_on(scope, 0) else maximum or MAX_LOOP_ITEMS

    def is_over(scope: Scope) -> bool:
        done = scope["nrOfCompletedInstances"]
        if done == maximum or not goes_on(scope, done):
            return True
        if done == MAX_LOOP_ITEMS:
            raise BadInput(say("the loop's condition is still true after {most} passes", most=format(done, ",")))
        return False

    return Loop(sequential=True, is_standard=True, count=count, completion=is_over)


def _read_passes(reading: Reading, element: Element, loop: Loop) -> None:
    collections = [reading.attribute(element, name) for name in (BATON + "collection", camunda.COLLECTION)]
    collections += map(reading.text, reading.children(element, BPMN + "loopDataInputRef"))
    names = [reading.variable_name(element, key, required=False) for key in (BATON + "item", camunda.ELEMENT_VARIABLE)]
    for item in reading.children(element, BPMN + "inputDataItem"):
        names.append(reading.variable_name(item, "name", required=False))
    collection = _agreed(reading, element, "collection", collections)
    loop.item_name = _agreed(reading, element, "item name", names) or None
    if collection:
        loop.items = reading.compiled(element, "collection", _compile_collection, collection) or nothing

    if (cardinality := reading.child(element, BPMN + "loopCardinality")) is not None:
        source = reading.formula(cardinality) or "0"
        count = reading.compiled(cardinality, "count", _compile_count, source) or nothing
        if loop.items and loop.item_name:
            loop.items = _first_items(loop.items, count)
        else:
            loop.items, loop.count = None, count
    elif not collection:
        remedy = say("Give it a loopCardinality, or a list in baton:collection")
        reading.error(element, say("has neither a loopCardinality nor a collection"), remedy)
        return
    if loop.item_name and not collection:
        reading.error(
            element,
            say("names its item {item_name} but has no collection", item_name=quoted(loop.item_name)),
            say("Add baton:collection"),
        )


def _agreed(reading: Reading, element: Element, what: str, spellings: list[str]) -> str:
    """The one value of a setting that can be written in several ways."""
    values = list(dict.fromkeys(filter(None, spellings)))
    if len(values) > 1:
        reading.error(
            element,
            say(
                "has more than one {what}: {values} and {values2}",
                what=say(what),
                values=quoted(values[0]),
                values2=quoted(values[1]),
            ),
            say("Keep one"),
        )
    return values[0] if values else ""


def _compile_collection(source: str) -> Evaluate:
    if "{" in source:
        return compile_text(source)
    if "." in source or "[" in source:
        return compile_text("${" + source + "}")

    def look_up(scope: Scope) -> Any:
        try:
            return scope[source]
        except KeyError:
            raise BadInput(say("the loop's collection {source} is not a variable", source=quoted(source))) from None

    return look_up


def _compile_count(source: str) -> Evaluate:
    evaluate = compile_text(source)

    def count(scope: Scope) -> int:
        value = evaluate(scope)
        try:
            number = Decimal(str(value))
            if 0 <= number <= MAX_LOOP_ITEMS and number == int(number):
                return int(number)
        except (ArithmeticError, ValueError):
            pass
        raise BadInput(
            say(
                "loopCardinality is {value}, not a whole number from 0 to {most}",
                value=quoted(str(value)),
                most=format(MAX_LOOP_ITEMS, ","),
            )
        )

    if is_constant(source):
        count({})
    return count


def _first_items(items: Evaluate, count: Evaluate) -> Evaluate:
    """With both, the cardinality says how many of the collection's items are used."""

    def first_items(scope: Scope) -> Any:
        collection, wanted = items(scope), count(scope)
        if not isinstance(collection, list) or len(collection) < wanted:
            raise BadInput(
                say("loopCardinality is {wanted}, but the collection is not a list of that many items", wanted=wanted)
            )
        return collection[:wanted]

    return first_items
