"""The HTTP API. Every module in routes/ adds its routes by being there."""
