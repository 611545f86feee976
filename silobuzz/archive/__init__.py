"""`.silo` packages: memory as a file that other programs can read."""
