"""What a server is made of, for the server to build and for its monitor to read."""

from typing import TYPE_CHECKING

from batonflow.actors.executor.executor import Executor
from batonflow.actors.partitions.engine import Engine
from batonflow.schemas.settings import Settings
from batonflow.services.app import App
from batonflow.services.messaging.router import Router

if TYPE_CHECKING:  # an embedded server never loads the NATS client
    from batonflow.transport.nats.intake import Intake


class ServerParts:
    """A part is None unless one of the server's roles needs it."""

    settings: Settings
    router: Router
    app: App | None = None  # an executor alone has no database
    engine: Engine | None = None
    executor: Executor | None = None
    intake: "Intake | None" = None
    stopping = False
