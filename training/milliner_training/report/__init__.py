"""How good a trained model is, why, and what to try next."""
