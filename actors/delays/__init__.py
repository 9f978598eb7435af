"""Starts that services have ordered for later."""
