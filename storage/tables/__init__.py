"""Named queries, in a module for each table."""
