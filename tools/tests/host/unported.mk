# Builds the hypervisor's own sources for the host, under ASan and UBSan, and runs their tests.
#
# Each test_NAME.c is one program.  test_NAME.mk beside it may set:
#   test_NAME_SOURCES   the files that it links, relative to xen/
#   test_NAME_HELPERS   further files from this folder
#   test_NAME_CFLAGS    flags for all of those, which are then compiled for this program alone
#   test_NAME_LDLIBS    libraries
# ONLY=test_NAME runs one program.  A program runs only the tests named in its arguments, if any.
#
# FUZZ=1 builds the programs that define fuzz_run(), with clang and libFuzzer.
# COVERAGE=1 builds them all for gcov, without the sanitizers and the assertions.

ROOT := $(abspath ../../..)
include $(ROOT)/Config.mk

BUILD ?= $(ROOT)/build
FUZZ_SECONDS ?= 450
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all

OUT := $(BUILD)/host
DRIVER := runner.c
SOURCES := $(sort $(wildcard test_*.c))
ASSERTIONS := -DXENOLITH_DEBUG

ifeq ($(FUZZ),1)
OUT := $(BUILD)/fuzz
DRIVER := fuzz_driver.c
SOURCES := $(shell grep -l '^void fuzz_run' $(SOURCES))
CC := clang
SANITIZE += -fsanitize=fuzzer
# Otherwise the tables of coverage keep every function, used or not.
LDFLAGS += -Wl,-z,start-stop-gc
else ifeq ($(COVERAGE),1)
OUT := $(BUILD)/coverage
SANITIZE := --coverage -fprofile-update=atomic -O0 -D_exit=exit # which writes the counts
ASSERTIONS :=
endif
PROGRAMS := $(or $(ONLY),$(basename $(SOURCES)))

CPPFLAGS := -iquote $(ROOT)/xen -isystem $(OUT)/include -D_GNU_SOURCE $(ASSERTIONS) \
	-DXENOLITH_VERSION='"$(XENOLITH_VERSION)"'
LANGUAGE := -std=gnu11 $(WARNINGS)

# Dropping unused functions spares a test from faking what only they call.
CFLAGS := $(LANGUAGE) -O1 -g -fno-omit-frame-pointer -fno-strict-aliasing -ffunction-sections
LDFLAGS += -pthread -Wl,--gc-sections

.PHONY: all run fuzz coverage print-cflags
.DELETE_ON_ERROR:

all: $(PROGRAMS:%=$(OUT)/%)

run: all
	@failed=0; for program in $(PROGRAMS); do $(OUT)/$$program || failed=1; done; exit $$failed

fuzz: all
	@for program in $(PROGRAMS:%=$(OUT)/%); do mkdir -p $$program-corpus && \
		$$program -max_total_time=$(FUZZ_SECONDS) -len_control=0 -timeout=60 \
			-artifact_prefix=$$program- $$program-corpus || exit; \
	done

coverage: all
	@find $(OUT) -name '*.gcda' -delete
	@for program in $(PROGRAMS); do $(OUT)/$$program > $(OUT)/log || ! cat $(OUT)/log || exit; done
	@./coverage $(if $(V),--verbose) $(OUT)/unported/shared

print-cflags: | $(OUT)/include/xen
	@echo $(CPPFLAGS) $(LANGUAGE)

$(OUT)/include/xen:
	@mkdir -p $(@D)
	@ln -sfn $(XEN_HEADERS) $@

-include $(wildcard test_*.mk)

# $(1) is a folder for objects, and $(2) the flags that set it apart.
define object_rule
$(OUT)/unported/$(1)/%.o: $(ROOT)/%.c | $(OUT)/include/xen
	@mkdir -p $$(@D)
	@$$(CC) $$(CPPFLAGS) $$(CFLAGS) $$(SANITIZE) $(2) -MMD -MP -c -o $$@ $$<
endef

# $(1) is a program, and $(2) the folder of its objects.
define program_rule
$(1)_OBJECTS := $(patsubst %.c,$(OUT)/unported/$(2)/%.o,$(addprefix xen/,$($(1)_SOURCES)) \
	$(addprefix tools/tests/host/,$(1).c $(DRIVER) fuzz.c $($(1)_HELPERS)))
$(OUT)/$(1): $$($(1)_OBJECTS) $(wildcard $(1).mk)
	@$$(CC) $$(SANITIZE) $$(LDFLAGS) -o $$@ $$($(1)_OBJECTS) $($(1)_LDLIBS)
-include $$($(1)_OBJECTS:.o=.d)
endef

$(eval $(call object_rule,shared))
$(foreach name,$(PROGRAMS),$(eval $(call object_rule,$(name),$($(name)_CFLAGS))) \
	$(eval $(call program_rule,$(name),$(if $($(name)_CFLAGS),$(name),shared))))
