"""What a server shows the world outside: the public NATS subjects, and the counts behind its metrics."""
