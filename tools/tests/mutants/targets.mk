# The mutants target of the top-level Makefile.

.PHONY: mutants

## make mutants    put each deliberate fault into a copy of the sources, and name the test that fails
##     MATCH=TEXT      only the faults with this in their descriptions
mutants: build-packages
	@$(PYTHON) tools/tests/mutants/run '$(MATCH)'
