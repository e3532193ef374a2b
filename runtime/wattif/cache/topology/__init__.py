"""Columns and indexes that answer where nodes are, and which pods are near them."""
