"""The fewest plausible changes that would reverse an adverse decision."""
