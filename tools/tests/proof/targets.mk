# The proof target of the top-level Makefile.

.PHONY: prove

## make prove      run every proof, and see each fail on its planted faults; needs Debian 12
##     MATCH=TEXT      only those with this in their ids, such as mm. or .fault.
prove: build-packages
	@PROOFS_REQUIRED=1 $(RUN_TESTS) --suite all proof
