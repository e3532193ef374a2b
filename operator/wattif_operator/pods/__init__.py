"""Carries out on pods what admission decides: admitting, withdrawing, evicting, and saying why they wait."""
