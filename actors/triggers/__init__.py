"""Trigger actors, which start runs on time."""
