"""The Buzz protocol: events, signatures, identity, threads, mentions and the relay's frames."""
