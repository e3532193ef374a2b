"""Kubernetes objects as decisions read them: small typed values, with quantities already parsed.

`types` holds the same objects as the API writes them, and converts those to these.
"""
