# The mutants target of the top-level Makefile.

.PHONY: mutants

## make mutants    put each deliberate fault into a copy of the sources, and name the test that fails
##     MATCH=TEXT      only the faults with this in their descriptions or files, such as entry/
mutants: build-packages
	@$(INSTALL_PACKAGES) python3-pytest rsync
	@$(PYTHON) tools/tests/mutants/run '$(MATCH)'
