from pathlib import Path

import click

from batonflow.cli.client import api_path, call, json_option, print_json, print_problems, say
from batonflow.cli.options import change_options


@click.group("import")
def command() -> None:
    """Bring jobs over from another scheduler."""


def _version(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    from batonflow.engine.bpmn.attemper.result_data import is_older_version
    from batonflow.schemas.errors import BadInput

    try:
        if text is not None:
            is_older_version(text)
    except BadInput as error:
        raise click.BadParameter(f"it {error}") from None
    return text


@command.command("attemper")
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--with", "supplied", type=click.Path(exists=True, path_type=Path), help="Definitions to apply with it.")
@click.option("--write-lacking", type=click.Path(path_type=Path), help="Write what it lacks to this new folder.")
@click.option("--timezone", help="That of Attemper's server, such as Asia/Shanghai.")
@click.option("--attemper-version", metavar="X.Y.Z", callback=_version, help="That of its server. Some SQL needs it.")
@click.option("--encoding", default="gb18030", help="Of the calendar files, if it is not GB18030.")
@click.option("--dry-run", is_flag=True, help="Report, and change nothing.")
@change_options
@json_option
def attemper(
    files: tuple[Path, ...],
    supplied: Path | None,
    write_lacking: Path | None,
    timezone: str | None,
    attemper_version: str | None,
    encoding: str,
    dry_run: bool,
    as_json: bool,
    **query: str | None,
) -> None:
    """Import Attemper's jobs, with their triggers paused, and its calendars. All or nothing.

    FILES are an export (.zip) and calendar files, each named after its calendar, such as A_Stock_2020.txt.
    """
    import msgspec

    from batonflow.attemper.export import read_export
    from batonflow.attemper.importing import Import
    from batonflow.attemper.references import check_filled
    from batonflow.definitions import Bundle, read_folder, write_folder
    from batonflow.definitions.writing import bundle_files
    from batonflow.schemas.definitions import Applied

    exports = [read_export(file) for file in files if file.suffix.lower() == ".zip"]
    if len(exports) > 1:
        raise click.UsageError("import one export at a time")
    bundle = check_filled(read_folder(supplied)) if supplied else Bundle()
    work = Import(bundle, msgspec.convert(call("GET", api_path("export"), query=query), Bundle))
    for file in sorted(file for file in files if file.suffix.lower() != ".zip"):
        work.references.add_calendar_file(file, encoding)
    for export in exports:
        work.add(export, timezone, attemper_version)
    lacking = {name: data.decode() for name, data in bundle_files(work.references.lacking).items()}
    if write_lacking and lacking:
        write_folder(work.references.lacking, write_lacking)
    reply = call("POST", api_path("apply"), bundle, {**query, "dry_run": "true" if dry_run else None})
    if as_json:
        print_json({**reply, "notes": list(work.notes), "lacking": lacking})
        return
    applied = msgspec.convert(reply, Applied)
    for change in applied.changes:
        say(f"{change.action} {change.kind} {change.name}")
    print_problems(applied.warnings)
    for note in work.notes:
        say(note)
    if lacking:
        place = f"in {write_lacking}" if write_lacking else "(--write-lacking FOLDER writes them)"
        say(f"\nThe export lacks these, and what uses them fails. Fill them in {place}, then `batonflow apply` them:")
        for name, text in lacking.items():
            for line in ("", f"# {name}", *text.splitlines()):
                say(line)
        say("")
    say(f"{len(applied.changes)} {'would change' if dry_run else 'changed'}, {applied.unchanged} unchanged")
