# The lint target of the top-level Makefile.

# mypy reads pytest's types.
LINT_PACKAGES := clang-format clang-tidy flake8 mypy shellcheck python3-pytest

.PHONY: lint

## make lint       only the linters and the checks of the hypervisor's structure
lint: build-packages
	@$(INSTALL_PACKAGES) $(LINT_PACKAGES)
	@tools/lint/run $(FILES)
