"""Recall, lists and briefs, for a given audience."""
