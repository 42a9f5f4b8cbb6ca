"""Scoring, the gate, and the checks of exported formats."""
