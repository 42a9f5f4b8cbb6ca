"""Anomaly detection: learns from good images alone, and flags what is unlike them."""
