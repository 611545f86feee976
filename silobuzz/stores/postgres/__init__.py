"""The store that several agents share: PostgreSQL with pgvector. Needs the `postgres` extra."""
