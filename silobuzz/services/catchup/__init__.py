"""Catching up: thread summaries, digests, and the subscriptions that post digests."""
