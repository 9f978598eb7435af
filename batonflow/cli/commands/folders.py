"""Commands that help to write a folder of definitions."""

import json
from pathlib import Path

import click

from batonflow.cli.client import say

_SCHEMAS_FOLDER = ".schemas"


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Write a small folder of definitions to start from, with a test. No file is replaced."""
    from batonflow import definitions
    from batonflow.definitions.writing import write_files

    starter = Path(definitions.__file__).with_name("starter")
    files = {file.relative_to(starter).as_posix(): file.read_bytes() for file in sorted(starter.rglob("*.yaml"))}
    schemas = {name: data for name, data in _schema_files().items() if not (folder / name).exists()}
    write_files(files | schemas, folder, "Choose a new or empty folder")
    for name in (*files, f"{_SCHEMAS_FOLDER}/"):
        say(f"Wrote {folder / name}")
    say(f"Try `batonflow run {folder}` and `batonflow test {folder}`")


@click.command()
@click.argument("kind", default="job")
@click.option(
    "--into", type=click.Path(file_okay=False, path_type=Path), help="Write every kind to DIR/.schemas/.", metavar="DIR"
)
def schema(kind: str, into: Path | None) -> None:
    """Print the JSON Schema of a kind of YAML file, such as job, defaults or connections."""
    from batonflow.definitions.json_schemas import FILE_KINDS

    if kind not in FILE_KINDS:
        raise click.BadParameter(f"it is one of {', '.join(FILE_KINDS)}", param_hint="KIND")
    if into is None:
        click.echo(_schema_text(kind), nl=False)
        return
    (into / _SCHEMAS_FOLDER).mkdir(parents=True, exist_ok=True)
    for name, data in _schema_files().items():
        (into / name).write_bytes(data)
    say(f"Wrote {into / _SCHEMAS_FOLDER}")


def _schema_text(kind: str) -> str:
    from batonflow.definitions.json_schemas import json_schema

    return json.dumps(json_schema(kind), indent=1) + "\n"


def _schema_files() -> dict[str, bytes]:
    from batonflow.definitions.json_schemas import FILE_KINDS

    return {f"{_SCHEMAS_FOLDER}/{kind}.json": _schema_text(kind).encode() for kind in FILE_KINDS}
