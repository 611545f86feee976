"""The types that every layer shares. They know no transport, store or model."""
