"""From results to judgements: sentences, findings, checks and differences. It never reaches a model or the data."""
