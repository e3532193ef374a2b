"""Kubernetes objects as they appear in YAML and in the API's JSON, and their conversion to `wattif.api`.

Each type declares only the fields that scheduling reads, so the rest is skipped without being decoded.
"""
