"""Review, retention and restore."""
