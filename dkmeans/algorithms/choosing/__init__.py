"""Choosing k: the sweep, and the scores of a clustering."""
