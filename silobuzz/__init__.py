"""Long-term memory for a Buzz or Slack workspace."""
