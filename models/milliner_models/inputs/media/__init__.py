"""Recordings and pictures -> the arrays that models take."""
