"""The front: HTTP/1.1 on a worker's event loop, as an adapter to the data plane and to Flask."""
