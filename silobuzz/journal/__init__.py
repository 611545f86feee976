"""The local SQLite database: received events, memories and pending work."""
