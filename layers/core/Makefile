# `sam build` runs this.
build-CoreLayer:
	python3 package.py "$(ARTIFACTS_DIR)/python"
