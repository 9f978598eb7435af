"""Retention: deleting old runs, with their logs and folders."""
