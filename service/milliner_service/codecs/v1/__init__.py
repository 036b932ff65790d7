"""The bodies of `:predict`: JSON instances, CSV and files."""
