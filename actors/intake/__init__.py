"""The public NATS subjects."""
