"""The journal's state: one module for each table."""
