"""Triggers and backfills, on each job's home partition."""
