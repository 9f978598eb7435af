"""Every module that declares routes. Importing one adds its routes."""

from batonflow.transport.http.routes import (  # noqa: F401
    actions,
    alerts,
    attemper,
    bundles,
    calendars,
    callbacks,
    console,
    definitions,
    flows,
    health,
    job_editing,
    job_lifecycle,
    jobs,
    live,
    runs,
    sessions,
    snippets,
    use_cases,
)
