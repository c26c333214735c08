"""Fitting candidates on integer codes, without statsmodels."""
