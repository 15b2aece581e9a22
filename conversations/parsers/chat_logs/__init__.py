"""Chat logs: rows that each hold one message or one exchange, in a table or in JSON."""
