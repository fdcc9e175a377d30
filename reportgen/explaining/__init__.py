"""The `explain` command: a line for each row, with its prediction, principal reasons and contributions."""
