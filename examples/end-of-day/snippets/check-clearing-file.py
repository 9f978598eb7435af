"""Checks the clearing file against its own last line, and hands on that total for the load."""

import csv
import json
import os
import sys
from decimal import Decimal

with open(os.environ["BATONFLOW_INPUT"], encoding="utf-8") as file:
    day = json.load(file)["day"]
with open(f"清算_{day}.csv", encoding="utf-8-sig", newline="") as file:
    lines = list(csv.DictReader(file))
if not lines or lines[-1]["id"] != "TOTAL":
    sys.exit("The file is cut short: its last line is not the total")

*rows, control = lines
for row in rows:
    if int(row["quantity"]) * Decimal(row["price"]) != Decimal(row["amount"]):
        sys.exit(f"The amount of trade {row['id']} is not its quantity times its price")
total = sum(Decimal(row["amount"]) for row in rows)
if total != Decimal(control["amount"]):
    sys.exit(f"The trades come to {total}, but the file's total is {control['amount']}")

print(f"{len(rows)} trades come to {total:,}, as the file says")
with open(os.environ["BATONFLOW_OUTPUT"], "w", encoding="utf-8") as file:
    json.dump({"total": str(total)}, file)
