"""Answers, as text for a terminal: the verdict, the evidence, then one command."""
