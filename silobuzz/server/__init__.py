"""The API for other agents: MCP, JSON and a webhook, plus health checks and metrics."""
