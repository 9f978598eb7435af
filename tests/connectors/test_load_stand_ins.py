"""The load node on SQL Server and Oracle. No server can be had, so these tests see only what the driver sends."""

import datetime
from decimal import Decimal

import pytest

from tests.connectors.test_sql_oracle import Link, oracledb
from tests.support.databases import Database
from tests.support.loads import Loader
from tests.support.servers import HOST
from tests.support.tds_stand_in import SqlServer, rows
from tests.support.tds_values import INTEGER, TEXT

FILE = "id,note\n1,000001\n2,it's\n"


async def test_sql_server_gets_many_rows_in_one_insert(tmp_path):
    pytest.importorskip("pymssql")
    with SqlServer() as server:
        server.catalogue["[t]"] = {"id": "int(4,0) ", "note": "nvarchar(6,0) "}
        server.replies = {"select * from": [rows({"Id": INTEGER, "Note": TEXT})], "top 1": [rows({"Id": INTEGER})]}
        load = Loader(Database(server.url, tmp_path))
        assert await load(FILE + "3,too long\n", max_rejected=1, skip_last=0) == {"rows": 2, "rejected": 1}
        assert server.batches[-2:] == [
            "insert into [t] ([Id], [Note]) values (1, N'000001'), (2, N'it''s')",
            "COMMIT TRAN",
        ]
        await load(FILE, mode="upsert", key="id")
        assert "update t set [Note] = s.[Note] from [t] t join #batonflow_stage s on t.[Id] = s.[Id]" in server.batches


async def test_oracle_gets_bound_arrays(tmp_path, monkeypatch):
    link = Link()
    monkeypatch.setattr(oracledb, "connect", lambda **options: link)
    link.columns["OPS", "T"] = [("id", "NUMBER", 0, None), ("day", "DATE", None, None)]
    link.results["select *"] = {"columns": {"ID": None, "DAY": None}}
    load = Loader(Database(f"oracle://batch@{HOST}/books", tmp_path))
    for inputs, start in (({}, 'insert into "T" ("ID", "DAY")'), ({"mode": "upsert", "key": "id"}, 'merge into "T"')):
        await load("id,day\n1,30/09/2025\n2,\n", skip_last=0, **inputs)
        sql, values, _ = link.sent[-1]
        assert sql.startswith(start) and values == [[Decimal(1), datetime.datetime(2025, 9, 30)], [Decimal(2), None]]
    link.failing = ["merge"]
    assert await load("id\n1\n5\n", max_rejected=2, expect_rows=0, **inputs) == {"rows": 0, "rejected": 2}
    assert link.settings[-1] == "rollback to savepoint batonflow_part"
