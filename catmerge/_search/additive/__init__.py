"""Grouping the factors that are main effects only, on a quadratic deviance."""
