"""Use cases, shared by the HTTP and NATS interfaces and by the actors."""
