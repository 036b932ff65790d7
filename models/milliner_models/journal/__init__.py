"""What servers record of their traffic, and what is read from it. See docs/journal.md."""
