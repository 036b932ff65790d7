"""The front: connections, admission and replies, all on a worker's event loop."""
