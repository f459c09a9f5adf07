"""Decisions, as pure functions of configuration, observation and time."""
