"""Reads files as people save them: any encoding, gzipped or not, as YAML, JSON or a table."""
