"""Stored formats. They are declared apart from the in-memory classes, so that those can change."""
