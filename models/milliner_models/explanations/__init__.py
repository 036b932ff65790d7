"""Each column's share of an answer: its Shapley value, estimated from sampled orders."""
