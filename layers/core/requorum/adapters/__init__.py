"""One module per outside service. Errors are translated here."""
