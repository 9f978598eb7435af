"""Users' SQL: where its statements end, where values go, and how values become a column's type."""

from batonflow.engine.sql.statements import check_runnable, check_sql

__all__ = ["check_runnable", "check_sql"]
