"""Reading a Slack export. Its contents are untrusted, and are never extracted to disk."""
