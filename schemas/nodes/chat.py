from typing import Annotated, Literal

from batonflow.schemas.nodes.base import NodeInputs, described

ChatKind = Literal["dingtalk", "wecom", "slack"]


class ChatInputs(NodeInputs):
    """Posts a message to a DingTalk, WeCom or Slack group through its webhook."""

    node_type = "chat"
    default_timeout_ms = 60_000

    kind: Annotated[ChatKind, described("The chat service")]
    url: Annotated[str, described("The webhook's address. Keep it in a secret parameter", "url")]
    text: Annotated[str, described("The message, as a FreeMarker template", "template", multiline=True)]
    title: Annotated[str, described("DingTalk shows it in notifications; the others as the first line")] = ""
    secret: Annotated[str, described("DingTalk: the robot's signing secret")] = ""
    formatting: Annotated[bool, described("Slack: read * _ ~ and ` as formatting, in values too")] = False
    text_parameter: Annotated[str, described("A parameter whose stored text is the template", "literal")] = ""

    def uses_variables(self) -> bool:
        return True
