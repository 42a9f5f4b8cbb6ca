"""Pretrained networks: the contract, the families that fulfil it, and how their weights are fetched."""
