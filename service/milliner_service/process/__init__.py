"""The server's processes: gunicorn's master and its workers."""
