"""What numbers and dates share: each value is a point on a scale."""
