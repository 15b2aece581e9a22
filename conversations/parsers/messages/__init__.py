"""One parser for each provider's message format. `parser.py` combines them for spans, files and exports."""
