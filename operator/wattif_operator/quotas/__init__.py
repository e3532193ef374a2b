"""Gangs that a namespace's ResourceQuota keeps short of members. Start reading at `short_gangs`."""
