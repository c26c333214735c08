"""From a statsmodels model, or a formula and data, to the arrays that a search needs."""
