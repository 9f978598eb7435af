"""Actors: runs and what else lives in a partition, and executors."""
