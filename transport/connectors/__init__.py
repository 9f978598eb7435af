"""Connectors do the outside work of nodes: one module for each node type, imported when first used."""

import importlib

from transport.connectors.base import Connector, ConnectorSettings


def load_connector(node_type: str, settings: ConnectorSettings) -> Connector:
    connector: Connector = importlib.import_module(f"{__name__}.{node_type}").connector(settings)
    return connector
