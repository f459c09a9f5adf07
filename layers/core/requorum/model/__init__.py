"""Frozen data: configuration, observation, ledger and steps."""
