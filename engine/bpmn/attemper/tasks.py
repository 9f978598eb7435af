"""Attemper's HTTP, FTP, mail and chat tasks. Each function gives the node its inputs and returns its type."""

import re

from batonflow.engine.bpmn.attemper.markup import Rewrite, variable
from batonflow.engine.bpmn.attemper.pasting import escaped, lone_name, pieces, starts_with_expression, unescaped
from batonflow.engine.bpmn.names import BATON, CAMUNDA
from batonflow.engine.expressions import is_constant
from batonflow.engine.parameter_servers import MAIL_PASSWORD, ftp_names
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import as_text

_DEFAULT_TIMEOUT_SECONDS = 3600
_FREEMARKER_MARKUP = re.compile(r"[$#]\{|</?[#@]")


def http_task(node: Rewrite, mode: str) -> str:
    if path := node.property("subUrl"):
        node.give(path=escaped(path))
    else:
        node.give(bean=escaped(node.property("beanName")), method=escaped(node.property("methodName")))
    node.give(mode=mode, http_method=node.property("requestMethod"), label=node.element.get("name"))
    node.give(other_fields_ok=True)
    timeout = node.property("timeout")
    seconds = (re.fullmatch(r"[0-9]{1,9}", timeout) and int(timeout)) or _DEFAULT_TIMEOUT_SECONDS
    if not node.element.get(BATON + "timeout"):
        node.element.set(BATON + "timeout", f"PT{seconds}S")
    node.differs(
        "a call with no reply or signal in time becomes unknown, not failed, and secret parameters are not sent",
        'For Attemper\'s way, set baton:onUnknown="fail", and name the secrets in the input `secrets`',
    )
    return "bean"


def ftp_task(node: Rewrite, action: str) -> str:
    folder, prefix = node.field("remotePath", "."), node.field("ftp_prefix", "")
    names = ftp_names(prefix if is_constant(prefix) else "", "Password")
    name = node.field("fileName")
    if not name:
        raise BadInput("has no fileName. Name the file to transfer")
    node.give(
        action=action,
        remote=f"{folder.rstrip('/')}/{name}{node.field('suffix', '')}",
        local=node.field("localDirectory", "~"),
        mirror=True,
        from_parameters=True,
        prefix=prefix,
        password=next(filter(None, map(node.written, names)), None),
    )
    node.differs(
        "FTP is passive, a file is written under another name and then renamed, and ftpRetryCount and ftpTimeout "
        "are not read",
        "Let the account rename files, and set baton:retries for further attempts",
    )
    return "ftp"


def mail_task(node: Rewrite) -> str:
    template, parameter = _content(node, "customMailContent")
    node.give(
        connection="${'mail'}",  # only a fallback, so publishing must not ask for it
        from_parameters=True,
        password=node.written(MAIL_PASSWORD),
        to=node.field("customMailTo", ""),
        subject=node.field("customMailSubject", ""),
        body=template,
        text_parameter=parameter,
        unaddressed_ok=True,
        **{"from": node.field("customMailFrom", "")},
    )
    node.differs("values are escaped in a mail's HTML", "In FreeMarker, write ${name?no_esc} for one that is HTML")
    return "mail"


def chat_task(node: Rewrite, kind: str, stem: str) -> str:
    template, parameter = _content(node, f"{stem}Content")
    node.give(kind=kind, url=node.field(f"{stem}Url"), text=template, text_parameter=parameter)
    if kind == "dingtalk":
        node.give(secret=node.field(f"{stem}Secret", ""), title=node.field(f"{stem}Subject", ""))
    node.differs("a message that the chat service refuses fails the node", "Add an error boundary to carry on")
    return "chat"


def _content(node: Rewrite, name: str) -> tuple[str, str | None]:
    """A template, and the parameter whose stored text takes its place."""
    field = node.take(name)
    if field is None:
        given = variable(name)
        return node.local("content_0", lambda scope: as_text(given(scope))), name
    script = field.find(CAMUNDA + "script")
    if len(field) and (script is None or script.get("scriptFormat", "").lower() != "freemarker"):
        raise BadInput(f"has something other than FreeMarker in {name}. Write it as a FreeMarker script, or as text")
    source = (field.text or "").strip() if script is None else script.text or ""
    if script is not None and not starts_with_expression(source):
        return source, None
    try:
        parts = pieces(source.strip())
    except BadInput:
        if script is None:
            raise
        return source, None
    # These are JUEL, which prints a number with no separators. Their values go in as text, never as template.
    template = ""
    for number, part in enumerate(parts):
        if not isinstance(part, str):
            template += node.local(f"content_{number}", f"{part}${{''}}")
        elif script is None and _FREEMARKER_MARKUP.search(part):
            template += f"<#noparse>{unescaped(part)}</#noparse>"
        else:
            template += unescaped(part)
    return template, lone_name(source)
