"""RelayConnection, and the tasks that it runs on one socket."""
