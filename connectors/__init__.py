"""Connectors do the outside work of nodes: one module for each node type, imported when first used."""

import importlib

from batonflow.connectors.base import Connector, ConnectorSettings


def load_connector(node_type: str, settings: ConnectorSettings) -> Connector:
    connector: Connector = importlib.import_module(f"{__name__}.{node_type}").connector(settings)
    return connector


class Connectors(dict[str, Connector]):
    """By node type. Each is loaded when it is first needed."""

    def __init__(self, settings: ConnectorSettings) -> None:
        self.settings = settings

    def __missing__(self, node_type: str) -> Connector:
        connector = self[node_type] = load_connector(node_type, self.settings)
        return connector
