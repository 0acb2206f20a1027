"""Continuous corpora, from files to NumPy."""
