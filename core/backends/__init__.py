"""Beam's runners and Vertex AI's clients."""
