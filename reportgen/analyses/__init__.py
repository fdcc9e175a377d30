"""What a report computes. Each module adds tasks, and turns their outcomes into records."""
