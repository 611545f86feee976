"""Reading language, with no I/O."""
