# The lint target of the top-level Makefile.

LINT_PACKAGES := clang-format clang-tidy flake8 mypy shellcheck

.PHONY: lint

## make lint       run the linters and the checks of the hypervisor's structure
##     FILES='xen/lib' only on these files and folders
lint: build-packages
	@$(INSTALL_PACKAGES) $(LINT_PACKAGES)
	@tools/lint/run $(FILES)
