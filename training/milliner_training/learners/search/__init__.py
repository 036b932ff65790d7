"""`--model auto`: the search over families, settings and features."""
