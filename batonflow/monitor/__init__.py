"""How a server is watched: its health, its metrics and its log."""
