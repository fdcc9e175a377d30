"""`compare: challenger` and `check: swaps`: where another model departs from the first, and why."""
