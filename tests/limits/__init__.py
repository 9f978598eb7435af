"""Each limit in docs/limits.md, at its figure and just past it."""
