"""`wattif replay --verify`: repeats the operator's cycles from a recording, and compares the decisions.

Nothing is simulated. Admission gets the recorded events, in the operator's batches and at its times.
`evidence` reads the recording, `term` repeats one term of leadership, `comparison` checks one cycle, and
`verdict` is the result. `verification` runs them.
"""
