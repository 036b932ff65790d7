"""What all of training shares: examples, the learners' contract, splits and metrics."""
