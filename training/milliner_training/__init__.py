"""From data to a model: networks, trees, ensembles, evaluation and jobs."""
