"""Recordings of a live cluster: their format, their reader, and their part in a replay."""
