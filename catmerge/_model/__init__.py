"""From a statsmodels model to arrays, and from a chosen candidate back to a fit."""
