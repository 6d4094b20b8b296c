"""The `paddle-collate` command."""
