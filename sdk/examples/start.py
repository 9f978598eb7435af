"""Starts the job of settle.bpmn and waits for it. It reads BATONFLOW_URL and BATONFLOW_TOKEN."""

from decimal import Decimal

from batonflow_sdk import Client

client = Client()
run = client.wait(client.start("settle", {"amount": Decimal("250000.00")}).id, timeout=60)
print(run.status, run.error or run.variables["net"])
