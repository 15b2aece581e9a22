"""A common interface to Compass and its peers, for `benchmarks.peer_comparison`."""
