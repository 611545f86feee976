"""The commands. `registry` declares each one, and `dispatch` executes the declarations."""
