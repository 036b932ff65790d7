"""What the importers of every transformer share: its layers, and int8 products."""
