"""The two explainers, and which of them the configuration picks."""
