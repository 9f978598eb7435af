"""The names that exist from the start."""

DEFAULT_TENANT = "default"
DEFAULT_POOL = "default"
ROOT_PROJECT = "root"
