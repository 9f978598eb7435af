"""Run actors, and what loads, wakes and feeds them."""
