"""The search tables in memory."""
