"""`milliner feedback`: true answers that the owner learns later, and so trusts."""
