"""Every module that declares routes. Importing one adds its routes."""

from batonflow.transport.http.routes import (  # noqa: F401
    actions,
    alerts,
    attemper,
    bundles,
    calendars,
    console,
    definitions,
    flows,
    health,
    job_editing,
    job_lifecycle,
    jobs,
    live,
    sessions,
    snippets,
    use_cases,
)
