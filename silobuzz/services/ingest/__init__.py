"""From chat events to memories."""
