"""NATS: the bus between servers, and the public subjects."""
