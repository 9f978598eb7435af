"""The script node. A supervisor starts from this package, so it imports nothing."""
