"""A run's files on an executor's disk: what each task sees, what it changed, and rewinding them for a rerun."""
