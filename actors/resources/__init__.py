"""Resources: limits on how many tasks are at work at once, across jobs and servers."""
