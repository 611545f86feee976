"""The actor that connects the agent to Slack, and its parts."""
