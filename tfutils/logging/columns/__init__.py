"""What is done to columns and packed records, with no knowledge of episodes or files."""
