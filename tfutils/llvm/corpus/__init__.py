"""Many commands: loading them, building them under policies, and measuring the result."""
