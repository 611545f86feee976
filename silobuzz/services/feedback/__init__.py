"""Ratings of the agent's answers, and the questions that it declined."""
