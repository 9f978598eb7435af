"""The mail node. Composing a mail needs none of the libraries that send it, so this file imports nothing."""
