"""`batonflow run`: one run, on a server that lasts no longer than it does."""
