"""Request bodies -> checked values."""
