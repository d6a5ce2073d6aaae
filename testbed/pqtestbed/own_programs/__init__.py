"""A user's commands in place of our client or server. clients/supervise confines them."""
