"""Neural networks: layers, losses, optimisers and the training loop."""
