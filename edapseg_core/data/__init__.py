"""Sampling and augmentation for training."""
