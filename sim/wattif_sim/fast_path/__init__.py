"""A compiled loop for the start of a replay, for as long as every pod is plain and fits at once.

It makes no Pod and no Run, and scores with the plugins' own steps. At the first instant that it
can't play whole, it hands its running pods to the engine, which defines what it must do.
"""
