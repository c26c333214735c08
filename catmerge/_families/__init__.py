"""The kinds of model and their families: all that depends on which one is fitted."""
