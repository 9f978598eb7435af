import click

from batonflow.cli.client import api_path, call, json_option, print_json, say
from batonflow.cli.wording import visit_label


@click.command("logs")
@click.argument("run_id", metavar="RUN")
@click.option("--node", help="Only this node's.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@json_option
def command(run_id: str, node: str | None, follow: bool, as_json: bool) -> None:
    """Print what a run's tasks have logged."""
    from batonflow.cli.endpoint import find_endpoint
    from batonflow.cli.log_reader import LogReader
    from batonflow.schemas.errors import NotFound
    from batonflow.schemas.runs import LIVE

    reader, source, wait_seconds = LogReader(find_endpoint(), run_id), None, 0.0
    while True:
        run = call("GET", api_path("runs", run_id), query={"wait": wait_seconds})
        visits = [visit for visit in run["nodes"] if node in (None, visit["id"])]
        for visit, attempt, lines in reader.new_lines(visits):
            if as_json:
                for line in lines:
                    print_json({"node": visit["id"], "visit": visit["visit"], "attempt": attempt, "line": line}, -1)
                continue
            if source != (visit["visit"], attempt) and (source or node is None):
                say(f"== {visit_label(visit)}, attempt {attempt} ==")
            source = visit["visit"], attempt
            say("\n".join(lines))
        if not follow or run["status"] not in LIVE:
            break
        wait_seconds = 0.25 + len(run["nodes"]) / 10_000
    if node is not None and not visits:
        raise NotFound(f"run {run_id} has not reached a node {node}. `batonflow show {run_id}` lists its nodes")
