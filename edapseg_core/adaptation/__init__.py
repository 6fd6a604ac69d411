"""`edapseg adapt`: a model for one site, from a recording with no labels."""
