"""The subcommands and the parser shared by the `%context` magic and `context-lab`."""
