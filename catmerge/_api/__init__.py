"""The functions that users call: check the settings, prepare, search, refit, report."""
