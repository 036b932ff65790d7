"""`--model auto`: the search over kinds of model, settings and features."""
