"""Readers of job traces and their machine lists, one module a format. `formats.py` registers them."""
