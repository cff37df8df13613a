"""A long run of random faults on a wired fleet."""
