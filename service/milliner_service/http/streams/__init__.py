"""Replies that go on after their head, and keep their connection to themselves."""
