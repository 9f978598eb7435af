"""Coverage-guided fuzzing of our own parsers: `python -m tests.fuzzing NAME --seconds N`."""
