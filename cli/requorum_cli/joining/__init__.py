"""Bringing a running cluster under requorum, and taking it out again."""
