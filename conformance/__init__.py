"""The conformance suite: real agent frameworks, a scripted model and a real `serve`. See docs/frameworks.md."""
