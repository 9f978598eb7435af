"""All that is kept: the databases, their SQL, the catalog, the vault, backups and runs' files."""
