import signal
import sys

import click

from batonflow.cli.client import api_path, call, say
from batonflow.schemas.errors import BadInput


@click.command("drain")
@click.argument("server", required=False)
@click.option(
    "--pid", type=click.IntRange(1), help="Instead of SERVER: its process on this machine. Waits for its exit."
)
def command(server: str | None, pid: int | None) -> None:
    """Have a server finish its tasks, take no more, and exit. `cluster` lists the servers."""
    if pid and not server:
        _drain_process(pid)
    elif server and not pid:
        busy = call("POST", api_path("cluster", "servers", server, "drain"))["busy"]
        say(f"Server {server} takes no new tasks, and exits when those it has are done. It has {busy}.")
    else:
        raise click.UsageError("give either SERVER or --pid")


def _drain_process(pid: int) -> None:
    """It needs no token, so a container's stop hook can use it."""
    import psutil

    if sys.platform == "win32":
        raise BadInput("Windows has no signal for this. Give the server's id")
    try:
        process = psutil.Process(pid)
        if not any("batonflow" in word for word in process.cmdline()):  # the signal would end any other program
            raise BadInput(f"process {pid} is not a Batonflow server")
        process.send_signal(signal.SIGUSR1)
        process.wait()
    except psutil.Error as error:
        raise BadInput(f"cannot drain process {pid}: {error}") from None
    say("It has finished its tasks and exited.")
