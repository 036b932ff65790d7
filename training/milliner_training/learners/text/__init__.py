"""Learning from columns of text."""
