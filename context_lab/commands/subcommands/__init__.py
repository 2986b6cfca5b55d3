"""The subcommands, in one module for each group."""
