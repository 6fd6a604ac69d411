"""Ways to train a network, each a Lightning module."""
