"""The HTTP transport: the asyncio front and the Flask routes."""
