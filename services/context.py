"""What a use case is given besides its own arguments."""

from dataclasses import dataclass

from batonflow.services.access.principals import Principal
from batonflow.services.app import App


@dataclass(slots=True)
class Context:
    """The server that does the work, and who asked for it."""

    app: App
    who: Principal
