"""Say why something failed, without the password."""

from urllib.parse import unquote

from batonflow.connectors.sql.pool import session_class
from batonflow.engine.masking import Mask
from batonflow.schemas.connections import Connection
from batonflow.schemas.errors import BadInput


def cause_of(error: Exception, connection: Connection) -> str:
    if isinstance(error, BadInput):
        cause = str(error)
    elif isinstance(error, TimeoutError):
        cause = f"the database did not answer within {connection.timeout} seconds"
    else:
        cause = session_class(connection).explain(error)
    in_url = connection.url.partition("://")[2].rpartition("@")[0].partition(":")[2]
    return Mask([connection.password or "", in_url, unquote(in_url)]).text(cause, "***")
