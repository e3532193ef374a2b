"""Carries out, on a live cluster, what admission decides."""
