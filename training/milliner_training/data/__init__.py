"""Tables and folders -> datasets."""
