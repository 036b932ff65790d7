"""What a model is: its description, the engines that run it and the store that keeps it."""
