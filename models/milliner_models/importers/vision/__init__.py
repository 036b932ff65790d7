"""Pretrained picture networks, built from their weights in int8."""
