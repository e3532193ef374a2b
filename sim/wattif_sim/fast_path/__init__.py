"""A compiled loop that plays a long replay for as long as every pod is plain and fits at once.

It creates no Python object for a pod, and scores nodes with the plugins' own compiled steps. At the
first instant that it can't play whole, it hands its running pods to the engine, for good. The engine
defines the right results, and tests compare the two. `support` lists what the loop can play.
"""
