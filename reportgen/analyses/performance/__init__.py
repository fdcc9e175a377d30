"""How well the models predict the target."""
