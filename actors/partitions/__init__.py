"""Owning partitions: the lease, the group commit and the outbox."""
