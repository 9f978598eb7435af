"""Turns what Attemper exports into a bundle of our definitions."""
