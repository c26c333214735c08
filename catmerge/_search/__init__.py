"""The searches. Each takes a Run, and yields ever better Outcomes; methods.py lists them."""
