"""Searches that go from a model to its neighbours, whatever its terms."""
