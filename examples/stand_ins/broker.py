"""All the stand-ins together, and the examples' definitions pointed at them."""

import asyncio
import contextlib
import os
import shutil
import sys
from pathlib import Path

from .books import Books
from .exchange import Exchange, clearing_file
from .fund import Fund
from .mail import MailServer
from .services import Services

EXAMPLES = Path(__file__).parents[1]


class Broker:
    def __init__(self, folder):
        self.folder = folder
        self.books = Books(folder / "books.db")
        self.exchange = Exchange(folder / "exchange")
        self.fund = Fund(folder / "fund.db", self.exchange.outbox)
        self.mail = MailServer()
        self.services = Services(self.books)
        (folder / "flags").mkdir()

    @contextlib.asynccontextmanager
    async def serving(self):
        async with self.exchange.serving(), self.mail.serving(), self.services.serving():
            yield self

    @property
    def secrets(self):
        """The environment variables that the definitions name."""
        webhook = f"http://127.0.0.1:{self.services.port}/chat"
        return {"EXCHANGE_PASSWORD": self.exchange.password, "CHAT_WEBHOOK": webhook}

    def definitions(self, example):
        """A copy of an example's folder, with our addresses in place of its made-up ones."""
        addresses = {
            "ftp.exchange.example": f"127.0.0.1:{self.exchange.port}",
            "smtp.broker.example": f"127.0.0.1:{self.mail.port}",
            "services.broker.example": f"127.0.0.1:{self.services.port}",
            "/srv/broker": self.folder.as_posix(),
        }
        copy = shutil.copytree(EXAMPLES / example, self.folder / example)
        for file in copy.glob("*.yaml"):
            text = file.read_text("utf-8")
            for made_up, ours in addresses.items():
                text = text.replace(made_up, ours)
            file.write_text(text, "utf-8")
        return copy

    def close_books(self, day):
        self.books.execute("insert into closed_day values (?)", day)

    def sign_off_risk(self, day):
        (self.folder / "flags" / f"risk_{day}.ok").touch()

    def clearing_path(self, day):
        return self.exchange.outbox / f"清算_{day}.csv"

    def close_day(self, day):
        """Meet every condition of the end-of-day job."""
        self.close_books(day)
        self.sign_off_risk(day)
        self.clearing_path(day).write_bytes(clearing_file(day))

    async def batonflow(self, *arguments, env=None, **streams):
        """Start the command, with the secrets in its environment and no other server's settings."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("BATONFLOW_")}
        environment = inherited | self.secrets | (env or {})
        # -P keeps a folder named batonflow in the working folder from being taken for the package.
        return await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", "batonflow", *arguments, env=environment, **streams
        )
