"""From a chosen candidate back to a statsmodels result and its covariance."""
