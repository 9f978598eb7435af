"""Definitions: stored in the database, and mirrored in every api and engine server's memory."""
