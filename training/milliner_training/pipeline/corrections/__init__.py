"""`--feedback`: the journal's labelled examples join the data."""
