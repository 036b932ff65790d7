"""Folders of pictures or recordings -> models."""
