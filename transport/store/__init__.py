"""The store. Each query is written once, beside its typed caller, in SQL that both databases accept."""
