# `sam build` runs this in each function's folder. All that a handler imports is in the layer, so
# the build needs no Python 3.13, which SAM's own Python builder would insist on.
build-%:
	cp handler.py "$(ARTIFACTS_DIR)"
