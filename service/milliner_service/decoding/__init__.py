"""JSON request bodies -> checked values."""
