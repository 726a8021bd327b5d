"""What a command line means, for each tool that we can host."""
