"""Prompts for a language model, and checks of its replies."""
