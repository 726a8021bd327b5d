"""The `tfutils` command: one file a subcommand."""
