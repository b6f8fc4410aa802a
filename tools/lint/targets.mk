# The lint target of the top-level Makefile.

# Versions of clang-format disagree, and both releases of Debian have this one.
# mypy reads pytest's types, and clang-tidy the sanitizers' headers.
LINT_PACKAGES := clang-format-19 clang-tidy libclang-rt-dev flake8 mypy shellcheck python3-pytest

.PHONY: lint

## make lint       only the linters and the checks of the hypervisor's structure
lint: build-packages
	@$(INSTALL_PACKAGES) $(LINT_PACKAGES)
	@tools/lint/run $(FILES)
