"""What each model predicts over the whole table, so that a change in any row shows."""
