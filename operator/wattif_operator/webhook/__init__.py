"""The admission webhook, which every replica serves. `handlers.py` lists the reviews."""
