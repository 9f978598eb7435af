"""Faults done to real processes on loopback."""
