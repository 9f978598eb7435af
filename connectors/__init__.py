"""Connectors do the outside work of nodes: one class for each node type."""

import pkgutil

from batonflow.connectors.base import Connector, ConnectorSettings

# By node type. They are given as text so that a server imports only the clients and drivers that it uses.
CONNECTORS = {
    "bean": "batonflow.connectors.bean:BeanConnector",
    "chat": "batonflow.connectors.chat:ChatConnector",
    "ftp": "batonflow.connectors.ftp:FtpConnector",
    "http": "batonflow.connectors.http:HttpConnector",
    "load": "batonflow.connectors.load:LoadConnector",
    "mail": "batonflow.connectors.mail.connector:MailConnector",
    "noop": "batonflow.connectors.noop:NoopConnector",
    "script": "batonflow.connectors.script.connector:ScriptConnector",
    "sql": "batonflow.connectors.sql:SqlConnector",
}


def load_connector(node_type: str, settings: ConnectorSettings) -> Connector:
    connector: Connector = pkgutil.resolve_name(CONNECTORS[node_type])(settings)
    return connector


class Connectors(dict[str, Connector]):
    """By node type. Each is loaded when it is first needed."""

    def __init__(self, settings: ConnectorSettings) -> None:
        self.settings = settings

    def __missing__(self, node_type: str) -> Connector:
        connector = self[node_type] = load_connector(node_type, self.settings)
        return connector
