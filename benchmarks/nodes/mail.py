"""Compare the mail node with aiosmtplib on many small mails. Prints one JSON line.

    python benchmarks/nodes/mail.py [--mails N] [--repeats N]

It starts its own SMTP server, with STARTTLS and a login. Both sides send one mail after another over one session,
each with an HTML and a plain-text part.
"""

import argparse
import ssl
import sys
import tempfile
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formatdate
from pathlib import Path
from urllib.parse import urlsplit

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import aiosmtplib

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings
from batonflow.schemas.nodes.mail import MailInputs
from benchmarks.nodes.side_by_side import compare
from tests.support.mail_server import USER, MailServer
from tests.support.tasks import make_task

RECIPIENT = "ops@example.com"
WARM_UP_MAILS = 3


async def with_node(connection, mails):
    folder = Path(tempfile.gettempdir())
    connector = load_connector("mail", ConnectorSettings(folder))
    for number in range(mails):
        inputs = MailInputs(to=RECIPIENT, subject=f"清算 {number}", body="<p>Posted <b>${rows}</b> rows.</p>")
        task = make_task(inputs, folder, connection=connection, variables={"rows": number}, key=str(number))
        await connector.run(task)
    await connector.close()


async def with_library(connection, mails):
    url = urlsplit(connection.url)
    tls = ssl.create_default_context(cadata=connection.ca_certificate)
    login = {"username": USER, "password": connection.password}
    async with aiosmtplib.SMTP(hostname=url.hostname, port=url.port, tls_context=tls, **login) as client:
        for number in range(mails):
            message = MIMEMultipart("alternative")
            message["From"], message["To"], message["Subject"] = USER, RECIPIENT, f"清算 {number}"
            message["Date"], message["Message-ID"] = formatdate(localtime=True), f"<{number}@example.com>"
            message.attach(MIMEText(f"Posted {number} rows.", "plain", "utf-8"))
            message.attach(MIMEText(f"<p>Posted <b>{number}</b> rows.</p>", "html", "utf-8"))
            await client.send_message(message)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mails", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with MailServer() as server:
        compare(
            {"case": "mail", "mails": options.mails},
            with_node,
            with_library,
            warm_up=(server.connection(), WARM_UP_MAILS),
            arguments=(server.connection(), options.mails),
            repeats=options.repeats,
        )
        assert len(server.received) == 2 * options.repeats * (WARM_UP_MAILS + options.mails)
