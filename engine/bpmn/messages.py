"""The message that an event, a receive task or a send task refers to."""

import re
from collections.abc import Mapping

from batonflow.engine.bpmn.activities import read_inputs
from batonflow.engine.bpmn.names import BATON, BPMN, ZEEBE, Element, display, split
from batonflow.engine.bpmn.reading import Reading, quoted
from batonflow.engine.expressions import compile_text
from batonflow.engine.message_fields import message_name
from batonflow.engine.plan import Kind, MessageSpec, Node
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

_FEEL_PATH = re.compile(r"=\s*([^\W\d]\w*(?:\.[^\W\d]\w*)*)")


def read_message(reading: Reading, element: Element, holder: Element, node: Node, known: Mapping[str, Element]) -> None:
    """`holder` is the task or the event's definition, whichever has the messageRef."""
    reference = reading.attribute(holder, "messageRef")
    node.message = MessageSpec("")
    try:
        if reference:
            node.message = _compile(reference, known)
            reading.check_patterns(element, "messageRef", _written_key(known[reference.rpartition(":")[2]]))
    except BadInput as error:
        cause = say("has a bad {field}: {cause}", field="messageRef", cause=error)
        report = reading.refuse_if_new if node.tag == "receiveTask" else reading.error
        report(element, cause, say("Correct the message"))
    else:
        if not node.message.name and node.kind is Kind.SEND:
            reading.error(element, say("names no message to send"), say("Choose a message, and give it a name"))
        elif not node.message.name:
            remedy = say("Choose a message, and give it a name")
            reading.warn(element, say("names no message, so only a signal to the node moves it"), remedy)
    if node.kind is Kind.SEND:
        node.message.variables = read_inputs(reading, element)


def _compile(reference: str, known: Mapping[str, Element]) -> MessageSpec:
    message = known.get(reference.rpartition(":")[2])  # the reference is a qualified name
    if message is None:
        raise BadInput(say("there is no message with the id {id}", id=quoted(reference)))
    name = message.get("name", "").strip()
    if name.startswith("=") or "${" in name or "#{" in name:
        raise BadInput(say("a message's name cannot be an expression. Put what varies in its baton:key"))
    key = _written_key(message)
    return MessageSpec(name and message_name(name), compile_text(key) if key else None)


def _written_key(message: Element) -> str:
    """A key that went unread would let the node take a message that is meant for another run."""
    for attribute in map(str, message.attrib):
        namespace, local = split(attribute)
        if attribute != BATON + "key" and ("baton" in namespace.lower() or local.lower() in ("key", "correlationkey")):
            raise BadInput(say("a message cannot take {attribute}. Write baton:key", attribute=display(attribute)))
    if key := message.get(BATON + "key", "").strip():
        return key
    subscription = message.find(f"{BPMN}extensionElements/{ZEEBE}subscription")
    key = "" if subscription is None else subscription.get("correlationKey", "").strip()
    if path := _FEEL_PATH.fullmatch(key):
        return f"${{{path[1]}}}"
    if key.startswith("="):
        raise BadInput(say("the key {key} is in FEEL. Write it as baton:key, with ${...}", key=quoted(key)))
    return key
