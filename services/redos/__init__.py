"""Redoing a job for a business date, with all that depends on it."""
