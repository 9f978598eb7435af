"""Starting the jobs that follow another."""

from batonflow.engine.causes import follow_cause
from batonflow.schemas.messages.runs import StartRun
from batonflow.services.app import App


def follower_starts(
    app: App, tenant: str, job: str, day: str, key: str = "", user: str | None = None, starters: tuple[str, ...] = ()
) -> list[StartRun]:
    """Every job that a follower follows asks for the same run. With a backfill's key, that is a further one."""
    cause, started_by = follow_cause(day, key), user if key else None
    return [
        StartRun(
            tenant, name, cause, {}, day, started_by=started_by, brief=True, followers=key, also_started_by=starters
        )
        for name in app.graph.followers(tenant, job)
    ]
