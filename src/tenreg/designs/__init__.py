"""How covariates are held and multiplied."""
