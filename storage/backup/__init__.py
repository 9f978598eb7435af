"""Backups that either database can write or read, whatever tables the migrations make."""
