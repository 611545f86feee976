"""Topics and entities, computed for a given set of readers from what they may read."""
