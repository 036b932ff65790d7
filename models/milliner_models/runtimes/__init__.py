"""A stored version that is ready to answer: described, imported or speech."""
