"""The choice between old and later messages, for the commands that repeat or revive a run."""

from typing import Any

import click

from batonflow.cli.client import print_table, say

same_messages_option = click.option(
    "--same-messages", is_flag=True, help="Use the messages that were used before, although later ones have come."
)


def print_choices(choices: list[Any], same_messages: bool) -> None:
    if not choices:
        return
    say("These old messages would be used again, and the later ones would not:")
    rows = []
    for choice in choices:
        job = choice["job"] or ""
        for which in ("old", "later"):
            for each in choice[which]:
                label = "later, expired" if which == "later" and each["expired"] else which
                rows.append([job, label, *(each[name] for name in ("message", "name", "key", "sender", "received_at"))])
        notes = {"sent_again": "(will be sent again)", "hidden": "(one that you may not see)"}
        rows += ([job, "", note, "", "", "", ""] for field, note in notes.items() if choice[field])
    print_table(["job", "which", "message", "name", "key", "sender", "received"], rows)
    if not same_messages:
        say("Discard each wrong one with `batonflow messages discard`, or give --same-messages.")


def print_corrected_conditions(corrected: list[Any], same_messages: bool) -> None:
    if not corrected:
        return
    say("Later messages have corrected these values. This rerun would keep the old ones, and be flagged for that:")
    rows = [[each["condition"], ", ".join(each["variables"]), each["old"], each["later"]] for each in corrected]
    print_table(["condition", "variables", "old message", "later message"], rows)
    if not same_messages:
        say("Leave out --from to use the new values, or give --same-messages.")
