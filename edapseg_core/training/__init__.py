"""Recipes, fitting in stages, and export."""
