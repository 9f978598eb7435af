"""Admission: what a pending run waits for, on its job's home partition."""
