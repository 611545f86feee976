"""Chat adapters. Nothing below this package knows a chat protocol."""
