"""The composition root: from settings to one workspace's supervision tree."""
