"""OTLP parsing: `decode` a request, `normalize` each span using `conventions`, and `assemble` each trace's turn."""
