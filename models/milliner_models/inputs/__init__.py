"""Rows, frames, table files, pictures and recordings -> the batches that models take."""
