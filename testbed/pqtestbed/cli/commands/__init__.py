"""One module a command. Its docstring is the help; it has `add_arguments` and `execute`."""
