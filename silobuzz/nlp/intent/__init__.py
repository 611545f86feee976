"""What a message asks of the agent."""
