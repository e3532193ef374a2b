"""The operator: it serves the admission webhook, and carries out what `wattif.admission` decides.

Start at `replica.py`, which every replica runs, and go on to `leader.py`, which only the leader does.
"""
