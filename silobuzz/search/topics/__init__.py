"""Groups memories by topic, and finds the names in them. Nothing that it derives is stored."""
