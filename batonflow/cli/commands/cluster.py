import click

from batonflow.cli.administering import Columns, print_items
from batonflow.cli.client import api_path, call, json_option, print_json, print_table, say


@click.command("cluster")
@json_option
def command(as_json: bool) -> None:
    """Show servers, partitions, pools and queue depths."""
    cluster = call("GET", api_path("cluster"))
    if as_json:
        print_json(cluster)
        return
    servers: Columns = {
        "server": "id",
        "roles": lambda server: ",".join(server["roles"]) + " (draining)" * server["draining"],
        "host": "host",
        "partitions": lambda server: len(server["partitions"]),
        "runs": "runs",
        "busy": lambda server: f"{server['busy']}/{server['slots']}" if "executor" in server["roles"] else None,
        "pools": lambda server: ",".join(server["pools"]),
        "started": "started_at",
    }
    print_items(cluster["servers"], as_json, servers)
    for rows, columns in (
        (cluster["pools"], ["name", "executors", "slots", "busy", "queued"]),
        (cluster["queues"], ["pool", "needs", "host", "queued", "executors"]),
    ):
        if rows:
            say()
            print_table(["pool", *columns[1:]], [[row[column] for column in columns] for row in rows])
    owned = cluster["partitions"] - len(cluster["unowned_partitions"])
    say(f"\n{owned} of {cluster['partitions']} partitions have an owner. The timezone is {cluster['timezone']}.")
    if cluster["silent_engines"]:
        say(f"No answer from {', '.join(cluster['silent_engines'])}, whose queued tasks are not counted.")
