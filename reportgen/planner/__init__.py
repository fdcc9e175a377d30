"""Opens the data and the models, and gives the analyses what they plan from."""
