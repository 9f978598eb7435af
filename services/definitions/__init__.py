"""Checking, saving and deleting definitions, whether they come one at a time or as a bundle."""
