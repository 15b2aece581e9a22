"""File parsing, field types and versioning shared by criteria, cases and batches."""
