"""Boosted trees that XGBoost or LightGBM saved -> descriptions that give their answers."""
