import itertools
from pathlib import Path
from typing import Any

import click

from batonflow.cli.administering import Columns, print_items
from batonflow.cli.client import api_path, call, each_item, json_option, print_json, print_table, say
from batonflow.cli.options import change_options, tenant_option


@click.group("calendar")
def command() -> None:
    """List, show and import calendars."""


def _span(calendar: Any) -> str:
    ends = [f"{word} {day}" for word in ("from", "until") if (day := calendar[f"covers_{word}"])]
    return " ".join(ends) or "every date"


def _say_outline(calendar: Any) -> None:
    say(f"Closed every week: {', '.join(calendar['excluded_weekdays']) or 'no day'}")
    say(f"Listed dates: {len(calendar['excluded_dates'])} closed, {len(calendar['included_dates'])} open")
    say(f"Covers: {_span(calendar)}")


@command.command("list")
@tenant_option
@json_option
def list_calendars(as_json: bool, **query: str | None) -> None:
    """List your calendars and the built-in ones."""
    columns: Columns = {
        "calendar": "name",
        "kind": lambda item: "built in" if item["builtin"] else "own",
        "covers until": "covers_until",
    }
    print_items(each_item(api_path("calendars"), query), as_json, columns)


@command.command("show")
@click.argument("name")
@click.option("--year", type=int, help="List this year's closed days.")
@tenant_option
@json_option
def show(name: str, year: int | None, as_json: bool, **query: str | None) -> None:
    """Show a calendar."""
    reply = call("GET", api_path("calendars", name, *(() if year is None else ("years", str(year)))), query=query)
    if as_json:
        print_json(reply)
    elif year is None:
        _say_outline(reply)
    else:
        months = itertools.groupby(reply["closed"], lambda day: day[:7])
        print_table(["month", "closed days"], ([month, " ".join(day[8:] for day in days)] for month, days in months))
        say(f"{len(reply['open'])} open days. Covers: {_span(reply)}")


@command.command("import")
@click.argument("name")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--days", type=click.Choice(["closed", "open"]), default="closed", help="What the file lists.")
@click.option("--encoding", help="Of a text file, if it is not UTF-8.")
@click.option("--date-format", metavar="FORMAT", help="The order of day, month and year, such as dd/MM/yyyy.")
@click.option("--statuses", metavar="MEANINGS", help="What a status column's words mean, such as h=open,c=closed.")
@click.option("--excluded-weekdays", metavar="DAYS", help="Days closed every week: SAT,SUN or none.")
@click.option("--covers-until", metavar="DATE", help="The default is the end of the last year in the file.")
@change_options
@json_option
def import_file(name: str, file: Path, as_json: bool, **query: str | None) -> None:
    """Add the dates in a text, CSV, xlsx, iCalendar or JSON file to a calendar, creating it if need be."""
    from batonflow.schemas.limits import MAX_REQUEST_BYTES

    with file.open("rb") as stream:
        data = stream.read(MAX_REQUEST_BYTES)  # more than the server takes of a calendar file, so none is cut short
    reply = call("POST", api_path("calendars", name, "import"), data, {**query, "filename": file.name})
    if as_json:
        print_json(reply)
    else:
        counts = {"closed": reply["dates"] - reply["open_dates"], "open": reply["open_dates"]}
        say(f"Read {' and '.join(f'{count} {state}' for state, count in counts.items() if count)} days into {name}.")
        _say_outline(reply["calendar"])
