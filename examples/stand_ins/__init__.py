"""Stand-ins, on free loopback ports, for all that the examples talk to."""
