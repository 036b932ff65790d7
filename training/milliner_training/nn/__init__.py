"""Neural networks: layers, losses, optimisers, and the learners that are built on them."""
