"""The searches. Each takes a Run, and leaves its choice there."""
