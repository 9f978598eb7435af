"""Brings users' messages together with the triggers and nodes that they are for."""
