import contextlib
import dataclasses
import os

import click

from batonflow.cli.administering import ask_for_password
from batonflow.cli.client import api_path, say


@click.command()
@click.argument("name")
def login(name: str) -> None:
    """Act as this local or LDAP user for 12 hours. The password is asked for, or read from standard input."""
    from batonflow.cli.endpoint import find_endpoint
    from batonflow.cli.sessions import keep_session

    if os.environ.get("BATONFLOW_TOKEN", "").strip():
        raise click.UsageError("BATONFLOW_TOKEN is set, and commands would go on using it. Unset it first")
    endpoint = dataclasses.replace(find_endpoint(), token=None, session=None)
    _, headers = endpoint.exchange("POST", api_path("login"), {"name": name, "password": ask_for_password(new=False)})
    cookie = headers.get("Set-Cookie", "").partition(";")[0]
    me = dataclasses.replace(endpoint, session=cookie).call("GET", api_path("me"))
    keep_session(endpoint.url, cookie)
    say(f"Logged in to {endpoint.url} as {me['name']}.")


@click.command()
def logout() -> None:
    """End the session that `login` began."""
    from batonflow.cli.endpoint import find_endpoint
    from batonflow.cli.sessions import forget_session, read_session
    from batonflow.schemas.errors import Unauthorized

    endpoint = find_endpoint()
    if (session := read_session(endpoint.url)) is None:
        raise click.UsageError(f"you are not logged in to {endpoint.url}")
    with contextlib.suppress(Unauthorized):  # it has ended already
        dataclasses.replace(endpoint, token=None, session=session).call("POST", api_path("logout"))
    forget_session(endpoint.url)
    say(f"Logged out of {endpoint.url}.")
