"""The bodies that `train.model` can name, each with a linear head of as many outputs as its target has."""
