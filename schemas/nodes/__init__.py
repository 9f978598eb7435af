"""The node types. Each has a struct of inputs here, and a connector in `batonflow.connectors.CONNECTORS`."""

from batonflow.schemas.nodes import bean, chat, ftp, http, load, mail, noop, script, sql
from batonflow.schemas.nodes.base import NodeInputs

NODE_TYPES: dict[str, type[NodeInputs]] = {
    "bean": bean.BeanInputs,
    "chat": chat.ChatInputs,
    "ftp": ftp.FtpInputs,
    "http": http.HttpInputs,
    "load": load.LoadInputs,
    "mail": mail.MailInputs,
    "noop": noop.NoopInputs,
    "script": script.ScriptInputs,
    "sql": sql.SqlInputs,
}
