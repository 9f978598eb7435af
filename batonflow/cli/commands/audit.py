import re
from pathlib import Path
from typing import Any

import click

from batonflow.cli.administering import Columns, print_items, time_of
from batonflow.cli.client import api_path, call, call_raw, first_items, json_option, print_json, say
from batonflow.cli.options import FILLED, limit_option, tenant_option
from batonflow.cli.wording import local_time


def _what(entry: Any) -> str:
    import msgspec

    from batonflow.schemas.access import AuditedRun

    done = [str(msgspec.convert(entry["run"], AuditedRun))] if entry["run"] else []
    return "; ".join(done + entry["changes"]) or str(entry["request"])


@click.group(invoke_without_command=True)
@click.option("--user", help="Only this user's.")
@click.option("--action", help="Only this action, such as publish_flow or skip.")
@click.option("--about", metavar="TEXT", help="Only those that name this job, run or other thing.")
@click.option("--since", metavar="TIME", help="Only from this date or time.")
@click.option("--until", metavar="TIME", help="Only before this date or time.")
@limit_option
@tenant_option
@json_option
def audit(limit: int, as_json: bool, **filters: str | None) -> None:
    """List changes and interventions, newest first."""
    if command := click.get_current_context().invoked_subcommand:
        if as_json or any(filters.values()):
            raise click.UsageError(f"{command} takes the whole log, and its own options come after it")
        return
    columns: Columns = {
        "time": time_of("at"),
        "user": "user",
        "action": "action",
        "what": _what,
        "reason": "reason",
    }
    print_items(first_items(api_path("audit"), filters, limit), as_json, columns)


@audit.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@tenant_option
def export(file: Path, tenant: str | None) -> None:
    """Write the whole log to a new FILE, as JSON Lines with a chain of digests."""
    lines = call_raw("GET", api_path("audit", "export"), query={"tenant": tenant})
    with file.open("xb") as out:  # an earlier export is evidence
        out.write(lines)
    _report(_check_file(file, None), False)


@audit.command()
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--checkpoint", type=FILLED, help="One that was printed earlier, which the log must still hold.")
@tenant_option
@json_option
def verify(file: Path | None, checkpoint: str | None, tenant: str | None, as_json: bool) -> None:
    """Show whether an entry was altered or removed, on the server or in an exported FILE."""
    from batonflow.schemas.audit_chain import CHECKPOINT

    if checkpoint and not re.fullmatch(CHECKPOINT, checkpoint):
        raise click.BadParameter(
            "give it whole, as it was printed: a number, a colon and 64 hex digits", param_hint="--checkpoint"
        )
    query = {"checkpoint": checkpoint, "tenant": tenant}
    _report(_check_file(file, checkpoint) if file else call("GET", api_path("audit", "verify"), query=query), as_json)


def _check_file(file: Path, checkpoint: str | None) -> dict[str, Any]:
    import msgspec

    from batonflow.engine.audit_walk import Walk
    from batonflow.schemas.audit_chain import CHECKPOINT, ExportEnd, ExportLine

    walk, end = Walk(checkpoint), ""
    with file.open("rb") as lines:
        for count, line in enumerate(lines, 1):
            try:
                if (line := line.removeprefix(b"\xef\xbb\xbf").strip()).startswith(b'{"checkpoint"'):
                    end = msgspec.json.decode(line, type=ExportEnd).checkpoint
                elif line:
                    each, end = msgspec.json.decode(line, type=ExportLine), ""
                    walk.step(each.number, each.digest, bytes(each.entry))
            except ValueError:
                walk.report(f"line {count} is not a line of an exported audit log")
    if re.fullmatch(CHECKPOINT, end):
        walk.finish(end)
    else:
        walk.report("the file does not end with its checkpoint, so it was cut short")
    problems = [{"cause": str(problem)} for problem in walk.problems]
    return {"intact": not problems, "entries": walk.entries, "checkpoint": end, "problems": problems}


def _report(check: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(check)
    elif check["intact"]:
        since = f", sealed since {local_time(check['sealed_since'])}" if "sealed_since" in check else ""
        say(f"Intact: {check['entries']} entries{since}.\nCheckpoint: {check['checkpoint']}")
        if check.get("signed") is False:
            say("The servers have no secret key, so only a checkpoint can show that the chain was made anew.")
    else:
        say("\n".join(["Not intact:", *(f"  {problem['cause']}" for problem in check["problems"])]))
    if not check["intact"]:
        raise SystemExit(1)
