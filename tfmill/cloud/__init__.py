"""Clients of Vertex AI and Secret Manager."""
