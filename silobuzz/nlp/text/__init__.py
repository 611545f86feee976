"""Terms, dates, values and secrets in text."""
