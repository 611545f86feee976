"""The Slack protocol: ids, markup, messages, Socket Mode, the Web API and exports."""
