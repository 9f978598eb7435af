from pathlib import Path

import click

from batonflow.cli.client import api_path, call_raw, json_option, print_json, say


@click.command("export")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@json_option
def command(folder: Path, as_json: bool) -> None:
    """Write the server's definitions to a folder that `apply` reads.

    Each secret is written as the name of an environment variable.
    """
    from decimal import Decimal

    import msgspec

    from batonflow.definitions import Bundle, write_folder

    bundle = msgspec.json.Decoder(Bundle, float_hook=Decimal).decode(call_raw("GET", api_path("export")))
    files = write_folder(bundle, folder)
    if as_json:
        print_json({"files": list(map(str, files)), "secrets": bundle.withheld, "left_behind": bundle.left_behind})
        return
    say(f"Files written to {folder}: {len(files)}")
    for note in bundle.left_behind:
        say(f"Not exported: {note}")
    if bundle.withheld:
        say(f"To apply them to another server, set {', '.join(bundle.withheld.values())}")
