"""The broker's database. Days are numbers such as 20250930, and money is in cents."""

import contextlib
import sqlite3

TABLES = [
    "closed_day (day integer primary key)",
    "trade (day integer, id text, account text, amount numeric, cents integer as (round(amount * 100)),"
    " primary key (day, id))",
    "fee (day integer, id text, cents integer, primary key (day, id))",
    "settlement (day integer, id text, cents integer, value_day integer, primary key (day, id))",
]


class Books:
    def __init__(self, path, tables=TABLES):
        self.path = path
        for table in tables:
            self.execute(f"create table {table}")

    def execute(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.path, timeout=30)) as database, database:
            return database.execute(statement, values).fetchall()
