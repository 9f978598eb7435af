"""Triggers and backfills, on each job's own partition."""
