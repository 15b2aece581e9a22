"""What all of the evaluation endpoints share. Each part keeps its own endpoints in its `api` module."""
