"""Reads users' files, as editors and spreadsheets save them, with errors that name the file and line.

`text` opens a file. On top of it, `documents` reads YAML and JSON, and `table` reads CSV and the like.
"""
