"""Starting, watching and pinning a compiler."""
