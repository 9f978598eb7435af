"""Every module that declares routes. Importing one adds its routes."""

from batonflow.transport.http.routes import (  # noqa: F401
    actions,
    alerts,
    attemper,
    audit,
    changes,
    console,
    definitions,
    health,
    live,
    sessions,
    use_cases,
    webhooks,
)
