"""The requorum command."""
