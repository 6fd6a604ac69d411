"""Encoders, heads and Euler-Margin Attention."""
