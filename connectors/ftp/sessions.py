"""Opens a session, and turns whatever goes wrong in it into a failure that names the connection."""

import contextlib
import posixpath
from collections.abc import AsyncIterator

from batonflow.connectors.endpoints import Endpoint
from batonflow.connectors.file_patterns import FileError
from batonflow.connectors.ftp.base import Session
from batonflow.schemas.sentences import say


def _new_session(endpoint: Endpoint) -> Session:
    if endpoint.scheme == "sftp":
        from batonflow.connectors.ftp.over_ssh import SftpSession

        return SftpSession(endpoint)
    from batonflow.connectors.ftp.over_ftp import FtpSession

    return FtpSession(endpoint)


@contextlib.asynccontextmanager
async def open_session(endpoint: Endpoint) -> AsyncIterator[Session]:
    session = None
    opened = finished = False
    try:
        session = _new_session(endpoint)
        await session.open()
        if endpoint.path.strip("/"):
            session.home = posixpath.normpath(endpoint.path)
            if not await session.is_folder(session.home):
                raise FileError(f"the URL's folder {session.home} cannot be opened", "bad_connection")
        opened = True
        yield session
        finished = True
    except FileError as error:
        raise endpoint.failure(str(error), error.code) from None
    except OSError as error:
        if opened:
            raise endpoint.failure(endpoint.explain(error), "transfer_failed") from None
        raise endpoint.failure(
            say("cannot connect: {cause}", cause=say(endpoint.explain(error))), "connection_failed"
        ) from None
    finally:
        if session:
            await session.close(politely=finished)
