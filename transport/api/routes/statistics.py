"""Statistics of runs."""

from datetime import date, timedelta

from engine.business_dates import business_date_of
from engine.starts import parse_business_date
from schemas.operations import (
    Statistics,
    StatisticsQuery,
)
from transport.api.routing import Call, route
from transport.store.statistics import daily_statistics


@route("GET", "/api/v1/statistics", "viewer")
async def read_statistics(call: Call, query: StatisticsQuery) -> Statistics:
    """Outcomes and durations by business date, for one job or for all."""
    services = call.services
    today = business_date_of(services.clock.now(), services.settings.timezone, None)
    last = date.fromisoformat(parse_business_date(query.until or today))
    first = last - timedelta(days=min(query.days, last.toordinal()) - 1)
    return Statistics(await daily_statistics(services.database, call.who.tenant, query.job, str(first), str(last)))
