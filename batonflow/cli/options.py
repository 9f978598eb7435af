"""Options that several commands have."""

from collections.abc import Callable
from typing import Any

import click


class _Filled(click.types.StringParamType):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not value.strip():
            self.fail("it is empty", param, ctx)
        return super().convert(value, param, ctx)


FILLED = _Filled()
"""For text whose absence means "all", "now" or "mine", which an unset shell variable must not come to mean."""

tenant_option = click.option(
    "--tenant", type=FILLED, metavar="NAME", help="Act in this tenant, as an admin of tenant default."
)
business_date_option = click.option(
    "--business-date", type=FILLED, metavar="DATE", help="The date that the run is about. The default is today."
)
env_option = click.option("--env", type=FILLED, metavar="NAME", help="Lay environments/NAME/ over the definitions.")
limit_option = click.option(
    "--limit", type=click.IntRange(1, 1_000_000), default=50, show_default=True, help="How many at most."
)


def change_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `tenant` and `reason`, to be sent as the call's query."""
    return tenant_option(click.option("--reason", help="Why, for the audit log.")(command))


failing_option = click.option(
    "--failing", is_flag=True, help="Only those that have failed and not been rerun, or that need a decision."
)
