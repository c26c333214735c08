"""The Merge term, and formulas that carry their groupings. Knows patsy, not statsmodels."""
