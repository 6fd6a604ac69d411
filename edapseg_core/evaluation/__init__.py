"""Dataset layouts, metrics and reports."""
