"""The vocabulary of a search: candidates, rules and criteria. Arrays only."""
