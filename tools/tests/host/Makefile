# Builds the hypervisor's own sources for the host, under ASan and UBSan, and runs their tests.
#
# Each SUBJECT/test_NAME.c is one program. It links the whole hypervisor, the fake machine, and
# those of the other C files in these folders that it calls. Nothing is listed, so nothing can be
# left out. ONLY=test_NAME runs one program. A program runs only the tests named in its arguments,
# if any.
#
# The programs race/test_*_races.c get their own copies of the files in RACED, which call a hook at
# each access to memory. Those are ThreadSanitizer's hooks, but race/accesses.c defines them.
#
# FUZZ=1 builds the programs that define fuzz_run(), with clang and libFuzzer.
# COVERAGE=1 builds them all for gcov, without the sanitizers and the assertions.

ROOT := $(abspath ../../..)
HERE := tools/tests/host
include $(ROOT)/Config.mk

BUILD ?= $(ROOT)/build
FUZZ_SECONDS ?= 450
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all

OUT := $(BUILD)/host
DRIVER := runner.c
TESTS := $(sort $(shell find . -name 'test_*.c' -printf '%P\n'))
HELPERS := $(sort $(shell find . -mindepth 2 -name '*.c' ! -name 'test_*' -printf '%P\n'))
MACHINE := $(filter machine/%,$(HELPERS))
ASSERTIONS := -DXENOLITH_DEBUG

# What the machine stands in for: the instructions; the hypervisor's own address space; what points
# the CPU at the assembly; the steps of the boot around those; and the ring-0 C library.
REPLACED := arch/x86/hw/% arch/x86/entry/setup.c arch/x86/entry/gate/patch.c common/symbols.c \
	$(addprefix arch/x86/space/,hypervisor_map.c image_map.c ram_map.c handover_map.c) \
	arch/x86/control/update/% arch/x86/boot/update/% \
	$(addprefix arch/x86/boot/,main.c memory.c smp.c finish.c dom0/modules.c unpack/runtime.c)
HYPERVISOR := arch/x86/hw/lapic.c \
	$(filter-out $(REPLACED),$(sort $(shell find $(ROOT)/xen -name '*.c' -printf '%P\n')))

RACED := $(filter $(addprefix arch/x86/,mm/% tlb/% view/% xpti/%) \
	$(addprefix arch/x86/pv/,run.c deliver.c hypercall/mmu.c) \
	$(addprefix common/,cpu.c lock.c timer.c domain/% event/% grant/% lifecycle/% mem/% sched/%), \
	$(HYPERVISOR))

ifeq ($(FUZZ),1)
OUT := $(BUILD)/fuzz
DRIVER := fuzz_driver.c
TESTS := $(shell grep -l '^void fuzz_run' $(TESTS) /dev/null)
CC := clang
SANITIZE += -fsanitize=fuzzer
else ifeq ($(COVERAGE),1)
OUT := $(BUILD)/coverage
SANITIZE :=
ASSERTIONS :=
LDFLAGS += --coverage
$(OUT)/objects/xen/%.o: CFLAGS += --coverage -fprofile-update=atomic -O0
$(OUT)/objects/$(HERE)/runner.o: CFLAGS += -D_exit=exit # which writes the counts
endif

name_of = $(basename $(notdir $(1)))
PROGRAMS := $(or $(ONLY),$(call name_of,$(TESTS)))

ifneq ($(words $(TESTS)),$(words $(sort $(notdir $(TESTS)))))
$(error Two folders have a test program of the same name)
endif
MISPLACED := $(shell grep -l '^TEST\b' $(HELPERS))
ifneq ($(MISPLACED),)
$(error $(MISPLACED) has tests, which run only in a file named test_*.c)
endif

CPPFLAGS := -iquote $(ROOT)/xen -iquote $(ROOT)/$(HERE) -isystem $(OUT)/include -D_GNU_SOURCE \
	$(ASSERTIONS) -DXENOLITH_VERSION='"$(XENOLITH_VERSION)"'
LANGUAGE := -std=gnu11 $(WARNINGS)
CFLAGS := $(LANGUAGE) -O1 -g1 -fno-omit-frame-pointer -fno-strict-aliasing
LDLIBS := -pthread -llzma -lzstd -llz4 -lz

objects_of = $(1:%.c=$(OUT)/objects/$(HERE)/%.o)
COMMON := $(HYPERVISOR:%.c=$(OUT)/objects/xen/%.o) $(call objects_of,$(MACHINE) $(DRIVER))
RACED_OBJECTS := $(RACED:%.c=$(OUT)/raced/%.o)
RACE_COMMON := $(RACED_OBJECTS) $(filter-out $(RACED:%.c=$(OUT)/objects/xen/%.o),$(COMMON))
LIBRARY := $(OUT)/libhelpers.a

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

include coverage.mk

print-cflags: | $(OUT)/include/xen
	@echo $(CPPFLAGS) $(LANGUAGE)

$(OUT)/include/xen:
	@mkdir -p $(@D)
	@ln -sfn $(XEN_HEADERS) $@

$(OUT)/objects/%.o: $(ROOT)/%.c Makefile $(ROOT)/Config.mk | $(OUT)/include/xen
	@mkdir -p $(@D)
	@$(CC) $(CPPFLAGS) $(CFLAGS) $(SANITIZE) -MMD -MP -MT $@ -c -o $@ $<

$(OUT)/raced/%.o: $(ROOT)/xen/%.c Makefile $(ROOT)/Config.mk | $(OUT)/include/xen
	@mkdir -p $(@D)
	@$(CC) $(CPPFLAGS) $(CFLAGS) -fsanitize=thread -Wno-tsan -MMD -MP -MT $@ -c -o $@ $<

$(LIBRARY): $(call objects_of,fuzz.c $(filter-out $(MACHINE),$(HELPERS)))
	@rm -f $@
	@$(AR) rcs $@ $^

# The linker's options for each WRAP() in the machine, in a test, and in the helpers beside it.
wraps_for = $$(nm --defined-only $(call objects_of,$(1) $(MACHINE) \
	$(filter $(dir $(1))%,$(HELPERS))) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p')

define program_rule
$(OUT)/$(call name_of,$(1)): $(call objects_of,$(1)) \
		$(if $(filter race/%_races.c,$(1)),$(RACE_COMMON),$(COMMON)) $(LIBRARY)
	@$$(CC) $$(SANITIZE) $$(LDFLAGS) $$(call wraps_for,$(1)) -o $$@ $$^ $$(LDLIBS)
endef
$(foreach test,$(TESTS),$(eval $(call program_rule,$(test))))

-include $(patsubst %.o,%.d,$(COMMON) $(RACED_OBJECTS) \
	$(call objects_of,fuzz.c $(TESTS) $(HELPERS)))
