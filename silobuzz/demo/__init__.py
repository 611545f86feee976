"""`silobuzz demo`: a scripted team, run against the real actors and fake servers."""
