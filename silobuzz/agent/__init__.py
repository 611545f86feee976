"""The actors, one per module, and their messages. `app.supervision_tree` assembles them."""
