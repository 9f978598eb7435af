from typing import Any

import click

from batonflow.cli.administering import Columns, print_items, time_of
from batonflow.cli.client import api_path, call, first_items, json_option, print_json, say
from batonflow.cli.options import limit_option, tenant_option
from batonflow.cli.wording import local_time

_reason_option = click.option("--reason", default="", help="Why, for whoever asked and for the audit log.")


@click.group()
def changes() -> None:
    """Review the changes that wait for a second person."""


def _summary(item: Any) -> str:
    more = item["count"] - len(item["summary"])
    return "; ".join(item["summary"]) + (f"; and {more} more" if more else "")


@changes.command("list")
@click.option("--all", "everything", is_flag=True, help="Also those that are decided.")
@limit_option
@tenant_option
@json_option
def list_changes(everything: bool, limit: int, tenant: str | None, as_json: bool) -> None:
    """List the changes that wait, newest first."""
    columns: Columns = {
        "change": "id",
        "state": "state",
        "asked": time_of("requested_at"),
        "by": "requested_by",
        "what": _summary,
        "reason": "reason",
    }
    query = {"state": None if everything else "waiting", "tenant": tenant}
    print_items(first_items(api_path("changes"), query, limit), as_json, columns)


@changes.command()
@click.argument("id")
@json_option
def show(id: str, as_json: bool) -> None:
    """Show all that a change does."""
    import msgspec

    from batonflow.cli.differences import in_words
    from batonflow.schemas.differences import Difference

    change = call("GET", api_path("changes", id))
    if as_json:
        print_json(change)
        return
    say(f"{change['requested_by']} asked at {local_time(change['requested_at'])}: {change['reason'] or '(no reason)'}")
    for difference in msgspec.convert(change["differences"], list[Difference]):
        for line in in_words(difference, whole=True):
            say(line)
    if change["first_approved_by"]:
        say(f"{change['first_approved_by']} gave the first of two approvals")
    if change["approvals_needed"] > 1:
        say("A token that belongs to no one asked for it, so two people must approve it")
    decided = f"by {change['decided_by']} at {local_time(change['decided_at'])}" if change["decided_by"] else ""
    say(" ".join(filter(None, [change["state"], decided])) + (f": {change['decision_reason']}").rstrip(": "))


@changes.command()
@click.argument("id")
@_reason_option
def approve(id: str, reason: str) -> None:
    """Make another person's change, exactly as `show` has it."""
    say(f"Approved: {_summary(call('POST', api_path('changes', id, 'approve'), {'reason': reason}))}")


@changes.command()
@click.argument("id")
@_reason_option
def reject(id: str, reason: str) -> None:
    """Reject a change, or withdraw your own."""
    say(f"Rejected: {_summary(call('POST', api_path('changes', id, 'reject'), {'reason': reason}))}")
