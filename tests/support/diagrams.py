"""Small BPMN diagrams, written as Python."""

from xml.sax.saxutils import escape, quoteattr


def diagram(*elements, job="job"):
    return (
        '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:baton="urn:batonflow:bpmn">'
        f'<process id="{job}">{"".join(elements)}</process></definitions>'
    ).encode()


def element(tag, id, *children, **attributes):
    written = "".join(f" {name}={quoteattr(str(value))}" for name, value in attributes.items())
    return f'<{tag} id="{id}"{written}>{"".join(children)}</{tag}>'


def extensions(inputs=None, outputs=None):
    parts = [
        f'<baton:{kind} name="{name}">{escape(str(text))}</baton:{kind}>'
        for kind, given in (("input", inputs), ("output", outputs))
        for name, text in (given or {}).items()
    ]
    return f"<extensionElements>{''.join(parts)}</extensionElements>" if parts else ""


def _baton(options):
    return {f"baton:{name}": value for name, value in options.items()}


def task(id, type="noop", inputs=None, outputs=None, loop="", **options):
    """Options are baton: attributes, such as retries=2."""
    return element("serviceTask", id, extensions(inputs, outputs), loop, **_baton({"type": type, **options}))


def script(id, source, language="bash", inputs=None, outputs=None, loop="", **options):
    body = f"<script>{escape(source)}</script>"
    return element("scriptTask", id, extensions(inputs, outputs), loop, body, scriptFormat=language, **_baton(options))


def timer(duration, kind="timeDuration"):
    return f"<timerEventDefinition><{kind}>{duration}</{kind}></timerEventDefinition>"


def on_message(name):
    """An event's definition. `with_messages` declares the message."""
    return f'<messageEventDefinition messageRef="m_{name}"/>'


def with_messages(xml, **keys):
    """The diagram, with a message of each of these names and keys."""
    declared = "".join(element("message", f"m_{name}", name=name, **_baton({"key": key})) for name, key in keys.items())
    return xml.replace(b"<process ", declared.encode() + b"<process ", 1)


def event_subprocess(id, definition, *nodes, interrupts=True):
    """The nodes one after another, from the start event `{id}_start`."""
    start = element("startEvent", f"{id}_start", definition, isInterrupting=str(interrupts).lower())
    return element("subProcess", id, start, *nodes, path(f"{id}_start", *map(id_of, nodes)), triggeredByEvent="true")


def each(collection, item="item", sequential=False, **options):
    attributes = {
        "isSequential": str(sequential).lower(),
        **_baton({"collection": collection, "item": item, **options}),
    }
    written = "".join(f" {name}={quoteattr(str(value))}" for name, value in attributes.items())
    return f"<multiInstanceLoopCharacteristics{written}/>"


def path(*ids, when=None):
    """Flows from each id to the next. `when` is the first one's condition."""
    flows = []
    for source, target in zip(ids, ids[1:], strict=False):  # noqa: RUF007
        condition = f"<conditionExpression>{escape(when)}</conditionExpression>" if when and not flows else ""
        flows.append(element("sequenceFlow", f"{source}-{target}", condition, sourceRef=source, targetRef=target))
    return "".join(flows)


START = element("startEvent", "start")
END = element("endEvent", "end")


def chain(*nodes, extra="", job="job"):
    """The nodes one after another, between a start and an end."""
    ids = [id_of(node) for node in nodes]
    return diagram(START, *nodes, END, path("start", *ids, "end"), extra, job=job)


def subprocess(id, *nodes, loop="", extra="", inside=""):
    """The nodes one after another, in a subprocess. `extra` is for its own markup, `inside` for further nodes."""
    ids = [f"{id}_start", *map(id_of, nodes), f"{id}_end"]
    ends = element("startEvent", ids[0]) + element("endEvent", ids[-1])
    return element("subProcess", id, extra, loop, ends, *nodes, path(*ids), inside)


def call(id, job="child", inputs=None, outputs=None, loop=""):
    return element("callActivity", id, extensions(inputs, outputs), loop, calledElement=job)


def local(name, text):
    """A Camunda input parameter."""
    return (
        '<extensionElements xmlns:camunda="http://camunda.org/schema/1.0/bpmn"><camunda:inputOutput>'
        f'<camunda:inputParameter name="{name}">{escape(text)}</camunda:inputParameter>'
        "</camunda:inputOutput></extensionElements>"
    )


def id_of(node):
    return node.split('id="', 1)[1].split('"', 1)[0]
