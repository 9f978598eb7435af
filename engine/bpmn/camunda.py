"""Everything that is read from Camunda 7's own markup."""

from batonflow.engine.bpmn.names import BPMN, CAMUNDA, GATEWAYS, ZEEBE, Element, split, words
from batonflow.engine.bpmn.reading import Reading, nothing, quoted
from batonflow.engine.plan import Call, Evaluate, Node, Scope
from batonflow.schemas.limits import MAX_VALUE_DEPTH
from batonflow.schemas.sentences import say

COLLECTION = CAMUNDA + "collection"
ELEMENT_VARIABLE = CAMUNDA + "elementVariable"
RETRY_CYCLE = CAMUNDA + "failedJobRetryTimeCycle"

# These tune Camunda's job executor, task list or modeller, and do not change where tokens go.
IGNORED_ATTRIBUTES = words(
    """async asyncBefore asyncAfter exclusive jobPriority taskPriority historyTimeToLive versionTag
    isStartableInTasklist candidateStarterGroups candidateStarterUsers initiator assignee candidateUsers candidateGroups
    dueDate followUpDate priority formKey formRef formRefBinding formRefVersion modelerTemplate modelerTemplateVersion
    modelerTemplateIcon diagramRelationId errorMessage""",
    CAMUNDA,
)
IGNORED_ELEMENTS = words("properties formData formProperty potentialStarter", CAMUNDA) | words(
    "properties userTask userTaskForm formDefinition assignmentDefinition versionTag", ZEEBE
)

# The engines that Camunda shares its roots and this markup with.
_SYNONYMS = ("{http://activiti.org/bpmn}", "{http://flowable.org/bpmn}")
_WITHOUT_MAPPINGS = {"startEvent", "boundaryEvent", *GATEWAYS}
_VALUE_TAGS = (CAMUNDA + "list", CAMUNDA + "map")


def unify_namespaces(process: Element) -> None:
    for element in process.iter():
        if element.tag.startswith(_SYNONYMS):
            element.tag = CAMUNDA + split(element.tag)[1]
        for name in [name for name in map(str, element.attrib) if name.startswith(_SYNONYMS)]:
            element.set(CAMUNDA + split(name)[1], element.get(name, ""))
            del element.attrib[name]


def instead_of(name: str) -> str:
    """The remedy for markup that is refused."""
    if name.endswith(("Listener", "Listeners")):
        return say("Draw the listener's work as a task of its own")
    if name in ("class", "delegateExpression", "expression", "type", "topic", "connector", "field", "taskDefinition"):
        return say("Use a serviceTask with a baton:type, such as http, or a scriptTask")
    if name in ("resultVariable", "ioMapping"):
        return say("Set variables with baton:output")
    if name == "resource":
        return say("Write the source in the diagram, or give a scriptTask the input file")
    return say("Remove it")


def read_parameters(reading: Reading, element: Element, node: Node) -> None:
    """camunda:inputOutput, which gives the node its locals and outputs."""
    if node.tag in _WITHOUT_MAPPINGS:
        return
    for mapping in reading.extensions(element, CAMUNDA + "inputOutput"):
        for parameter in reading.children(mapping, CAMUNDA + "inputParameter"):
            node.locals.append((reading.variable_name(parameter, "name"), _value(reading, parameter)))
        for parameter in reading.children(mapping, CAMUNDA + "outputParameter"):
            if element.find(BPMN + "multiInstanceLoopCharacteristics") is not None:
                reading.refuse(parameter, say("is not allowed in a multi-instance loop"), say("Use baton:collectInto"))
            elif node.tag == "endEvent":
                reading.refuse(parameter, say("is not allowed on an end event"), say("Move it to the node before"))
            else:
                node.outputs.append((reading.variable_name(parameter, "name"), _value(reading, parameter)))


def _value(reading: Reading, holder: Element, depth: int = 0) -> Evaluate:
    if depth > MAX_VALUE_DEPTH:
        reading.refuse(
            holder, say("is nested more than {most} levels deep", most=MAX_VALUE_DEPTH), say("Flatten the value")
        )
        return nothing
    if holder.tag == CAMUNDA + "list":
        members = reading.children(holder, CAMUNDA + "value", *_VALUE_TAGS)
        items = [_value(reading, member, depth + 1) for member in members]
        return lambda scope: [item(scope) for item in items]
    if holder.tag == CAMUNDA + "map":
        entries = [
            (reading.expression(entry, reading.attribute(entry, "key"), "key"), _value(reading, entry, depth + 1))
            for entry in reading.children(holder, CAMUNDA + "entry")
        ]
        return lambda scope: {str(key(scope)): value(scope) for key, value in entries}
    if (nested := reading.child(holder, *_VALUE_TAGS)) is not None:
        return _value(reading, nested, depth)
    source = reading.text(holder)
    return reading.expression(holder, source) if source else nothing


def error_outputs(reading: Reading, definition: Element) -> list[tuple[str, Evaluate]]:
    fields = {"errorCodeVariable": "code", "errorMessageVariable": "message"}
    names = {field: reading.variable_name(definition, CAMUNDA + key, required=False) for key, field in fields.items()}
    return [(name, _over_result(variable_or_null(field))) for field, name in names.items() if name]


def read_call(reading: Reading, element: Element, node: Node, call: Call) -> None:
    """camunda:in and camunda:out. Once either is written, only what they name crosses over."""
    _check_callee(reading, element)
    passed = [
        mapping
        for mapping in reading.extensions(element, CAMUNDA + "in")
        if not reading.attribute(mapping, "businessKey") or len(mapping.attrib) > 1
    ]
    returned = list(reading.extensions(element, CAMUNDA + "out"))
    if passed or returned:
        call.pass_all = call.return_all = False
    local_names = {name: variable_or_null(name) for name, _ in node.locals}
    for mapping in passed:
        local = reading.flag(mapping, "local")
        if reading.attribute(mapping, "variables") != "all":
            call.inputs.append((reading.variable_name(mapping, "target"), _source(reading, mapping)))
        elif local:
            call.inputs.extend(local_names.items())
            local_names.clear()
        else:
            call.pass_all = True
    for mapping in returned:
        local = reading.flag(mapping, "local")  # set on the call activity alone, so gone when it ends
        if reading.attribute(mapping, "variables") == "all":
            call.return_all |= not local
        elif local:
            reading.refuse(mapping, say("sets a local variable, which is not supported"), say('Remove local="true"'))
        else:
            node.outputs.append((reading.variable_name(mapping, "target"), _over_result(_source(reading, mapping))))


def _check_callee(reading: Reading, element: Element) -> None:
    binding = reading.attribute(element, CAMUNDA + "calledElementBinding")
    if binding not in ("", "latest"):
        report = reading.warn if binding == "deployment" else reading.error
        cause = say(
            "has camunda:calledElementBinding={binding}, but a call always runs the latest version",
            binding=quoted(binding),
        )
        report(element, cause, say("Remove the binding"))
    tenant = reading.attribute(element, CAMUNDA + "calledElementTenantId")
    if tenant not in ("", "${execution.tenantId}", "#{execution.tenantId}"):
        cause = say(
            "has camunda:calledElementTenantId={tenant}, but a call stays in its own tenant", tenant=quoted(tenant)
        )
        reading.error(element, cause, say("Remove the attribute"))


def _source(reading: Reading, mapping: Element) -> Evaluate:
    name, expression = reading.attribute(mapping, "source"), reading.attribute(mapping, "sourceExpression")
    if name:
        return variable_or_null(name)
    if not expression:
        reading.error(
            mapping, say("names nothing to pass"), say('Give it a source, a sourceExpression or variables="all"')
        )
    return reading.expression(mapping, expression, "sourceExpression")


def variable_or_null(name: str) -> Evaluate:
    def look_up(scope: Scope) -> object:
        try:
            return scope[name]
        except KeyError:
            return None

    return look_up


def _over_result(evaluate: Evaluate) -> Evaluate:
    return lambda scope: evaluate(variable_or_null("result")(scope) or {})
