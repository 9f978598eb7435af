"""The executor: it claims tasks, runs each at most once, and sends back their results."""
