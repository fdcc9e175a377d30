"""How much of a model is interaction, and which pairs of features carry it."""
