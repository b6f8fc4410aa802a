# Builds the PV test guest, one image that holds every test.  `run` calls this and boots the result.

BUILD ?= ../../../build
OUT := $(BUILD)/tests/pv
XEN_HEADERS ?= /usr/include/xen

# Tests run in the order in which they are linked and written: the simplest come first.
TESTS := boot traps user-mode events timers page-tables pte-writes tlb multicall segments \
         emulation cpu-state domains vcpus memory fifo grants privilege \
         isolation exposure thrift latency limits hostile random-calls
SOURCES := $(sort $(wildcard runtime/*.[cS] tests/*.S)) $(TESTS:%=tests/%.c)
OBJECTS := $(SOURCES:%=$(OUT)/%.o)

GUEST_FLAGS := -std=gnu11 -O1 -g -Wall -Wextra -Werror -ffreestanding -nostdinc -fno-pie \
               -mcmodel=kernel -mno-red-zone -mgeneral-regs-only -fno-stack-protector \
               -fcf-protection=none -fno-asynchronous-unwind-tables -fno-strict-aliasing \
               -D__XEN_TOOLS__ -Iruntime -I$(OUT) -isystem $(XEN_HEADERS) \
               -isystem $(shell $(CC) -print-file-name=include)

$(OUT)/guest: runtime/guest.lds $(OBJECTS)
	$(LD) --no-warn-rwx-segments -z noexecstack -z max-page-size=4096 -T $< -o $@ $(OBJECTS)

$(OUT)/%.c.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(GUEST_FLAGS) -fno-toplevel-reorder -MMD -MP -c -o $@ $<

$(OUT)/%.S.o: %.S Makefile
	@mkdir -p $(@D)
	$(CC) $(GUEST_FLAGS) -D__ASSEMBLY__ -MMD -MP -c -o $@ $<

$(OUT)/tests/latency.c.o: $(OUT)/costs.inc

$(OUT)/costs.inc: ../../tlbcpu/costs.json
	@mkdir -p $(@D)
	@sed -n 's/^ *\(".*"\): \([0-9.]*\),*$$/COST(\1, \2)/p' $< > $@

.PHONY: print-cflags
print-cflags: $(OUT)/costs.inc
	@echo $(GUEST_FLAGS)

-include $(OBJECTS:.o=.d)
