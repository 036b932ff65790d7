"""`milliner predict`: a file or a folder -> a file of answers."""
