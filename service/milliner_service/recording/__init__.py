"""A worker's side of the journal. Its threads write, so no prediction waits for a disk."""
