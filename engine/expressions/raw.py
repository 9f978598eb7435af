"""The mark that `raw()` puts on a text."""


class Raw(str):
    """Text that is already in a request body's own syntax, so it is not escaped there."""
