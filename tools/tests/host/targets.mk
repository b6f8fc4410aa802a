# The fuzz target of the top-level Makefile.

FUZZ_PACKAGES := clang libclang-rt-dev

.PHONY: fuzz

## make fuzz       run each fuzzer under ASan and UBSan; findings go to build/fuzz
##     FUZZ_SECONDS=3600  for this long
##     ONLY=fuzz_mm    only this one
fuzz: build-packages
	@$(INSTALL_PACKAGES) $(FUZZ_PACKAGES)
	@$(MAKE) -C tools/tests/host FUZZ=1 fuzz
