"""The remote stores: the `MemoryStore` protocol, and one back end and policy for each store."""
