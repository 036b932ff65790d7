"""Folders of pictures or recordings -> examples."""
