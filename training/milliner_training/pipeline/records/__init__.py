"""What a version remembers of its data, in files that no route serves and `export` never writes."""
