"""Pending work. Each table is one actor's retry buffer."""
