"""Action items and blockers: their owners, their due dates and the messages that close them."""
