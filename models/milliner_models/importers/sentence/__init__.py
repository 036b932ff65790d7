"""Sentence encoders of the BERT family, as sentence-transformers publishes them."""
