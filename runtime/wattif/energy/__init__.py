"""Watts and carbon: the power model, the grid's intensity, and the fitting of power curves."""
