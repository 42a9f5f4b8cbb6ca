"""Beam's runners."""
