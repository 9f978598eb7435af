"""Hands on the rows of the CSV file that is named as its argument."""

import csv
import json
import os
import sys

with open(sys.argv[1], encoding="utf-8-sig", newline="") as file:
    rows = list(csv.DictReader(file))
print(f"{sys.argv[1]} has {len(rows)} rows")
with open(os.environ["BATONFLOW_OUTPUT"], "w", encoding="utf-8") as file:
    json.dump({"lines": rows}, file)
