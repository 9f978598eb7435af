"""What commands are written with: calls to a server, and printing. Cheap to import, as `--help` loads every command.

    @click.command("holidays")
    @click.argument("name")
    @json_option
    def command(name: str, as_json: bool) -> None:
        calendar = call("GET", api_path("calendars", name))
        if as_json:
            print_json(calendar)
        else:
            print_table(["date"], [[day] for day in calendar["excluded_dates"]])

Let refusals and OSError rise: `main` prints them and exits with 2. For a failed check, `raise SystemExit(1)`.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from batonflow.cli.output import items_of, json_option, print_json, print_problems, print_table, say

__all__ = [
    "api_path",
    "call",
    "call_raw",
    "each_item",
    "first_items",
    "json_option",
    "print_json",
    "print_problems",
    "print_table",
    "say",
]

Query = Mapping[str, Any]
_LARGEST_PAGE = 1000
_CHANGE_WAITS = 3  # the exit code, so that no pipeline takes the change for live


def api_path(*segments: str) -> str:
    """The path under /api/v1, each segment encoded so that a user's text cannot name another route."""
    return "/api/v1/" + "/".join(quote(segment, safe="", errors="replace") for segment in segments)


def call(method: str, path: str, body: Any = None, query: Query | None = None) -> Any:
    """The reply's JSON, with fractions as Decimal. `body` is bytes, sent as they are, or a value or struct."""
    from batonflow.cli.endpoint import find_endpoint

    reply = find_endpoint().call(method, path, body, query)
    if isinstance(reply, dict) and reply.keys() == {"change"}:
        _stop_at_waiting_change(reply)
    return reply


def _stop_at_waiting_change(reply: dict[str, str]) -> None:
    """Under four eyes any command's change may wait, and none may go on to say that it is done."""
    import click

    context = click.get_current_context(silent=True)
    if context and context.params.get("as_json"):
        print_json(reply)
    else:
        say(f"Nothing has changed yet. Change {reply['change']} waits for another person, who reviews it with:")
        say(f"  batonflow changes show {reply['change']}")
        say(f"  batonflow changes approve {reply['change']}")
    raise SystemExit(_CHANGE_WAITS)


def call_raw(method: str, path: str, body: Any = None, query: Query | None = None) -> bytes:
    """The reply's bytes. Query values of None are left out, and a problem document is raised as its refusal."""
    from batonflow.cli.endpoint import find_endpoint

    return find_endpoint().call_raw(method, path, body, query)


def each_item(path: str, query: Query | None = None) -> Iterator[Any]:
    """The items of a paged list, fetched as they are needed."""
    page = call("GET", path, query=query)
    yield from items_of(page)
    while page.get("next"):
        page = call("GET", path, query={**(query or {}), "cursor": page["next"]})
        yield from items_of(page)


def first_items(path: str, query: Query, limit: int) -> list[Any]:
    return list(itertools.islice(each_item(path, {**query, "limit": min(limit, _LARGEST_PAGE)}), limit))
