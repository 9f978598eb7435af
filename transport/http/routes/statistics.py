"""Statistics of runs."""

from datetime import date, timedelta

from batonflow.engine.business_dates import business_date_of
from batonflow.engine.starts import parse_business_date
from batonflow.schemas.operations import (
    Statistics,
    StatisticsQuery,
)
from batonflow.storage.tables.statistics import daily_statistics
from batonflow.transport.http.routing import Call, route


@route("GET", "/api/v1/statistics", "viewer")
async def read_statistics(call: Call, query: StatisticsQuery) -> Statistics:
    """Outcomes and durations by business date, for one job or for all."""
    app = call.app
    today = business_date_of(app.clock.now(), app.settings.timezone, None)
    last = date.fromisoformat(parse_business_date(query.until or today))
    first = last - timedelta(days=min(query.days, last.toordinal()) - 1)
    return Statistics(await daily_statistics(app.database, call.who.tenant, query.job, str(first), str(last)))
