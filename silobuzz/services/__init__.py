"""The use cases that chat, the shell and the server share. They return data, never markup."""
