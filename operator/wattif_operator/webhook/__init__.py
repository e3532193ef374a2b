"""The admission webhook, which every replica serves."""
