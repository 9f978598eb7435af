import click

from batonflow.cli.client import api_path, call, json_option, print_json, print_table, say


@click.command("cluster")
@json_option
def command(as_json: bool) -> None:
    """Show servers, partitions, pools and queue depths."""
    cluster = call("GET", api_path("cluster"))
    if as_json:
        print_json(cluster)
        return
    print_table(
        ["server", "roles", "host", "partitions", "runs", "busy", "pools", "started"],
        [
            [
                server["id"],
                ",".join(server["roles"]),
                server["host"],
                len(server["partitions"]),
                server["runs"],
                f"{server['busy']}/{server['slots']}" if "executor" in server["roles"] else None,
                ",".join(server["pools"]),
                server["started_at"],
            ]
            for server in cluster["servers"]
        ],
    )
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
