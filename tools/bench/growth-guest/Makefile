# Builds the PV guest of `make bench-growth`: the PV tests' runtime with other "tests".

BUILD ?= ../../../build
PV := ../../tests/pv

OUT := $(BUILD)/bench/growth-guest
FLAGS := $(subst -Iruntime,-I$(PV)/runtime,$(shell $(MAKE) -s -C $(PV) print-cflags))
SOURCES := $(sort $(wildcard *.c $(PV)/runtime/*.[cS])) $(PV)/tests/snippets.S
HEADERS := $(wildcard *.h $(PV)/*/*.h ../../tlbcpu/guest/*.h)
OBJECTS := $(addprefix $(OUT)/,$(addsuffix .o,$(notdir $(SOURCES))))
VPATH := $(PV)/runtime $(PV)/tests

# Without debugging data, the file and so the cached results do not depend on where it is built.
$(OUT)/guest: guest.lds $(OBJECTS)
	$(LD) -S --no-warn-rwx-segments -z noexecstack -z max-page-size=4096 -T $< -o $@ $(OBJECTS)

$(OUT)/%.c.o: %.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -c -o $@ $<

$(OUT)/%.S.o: %.S $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -D__ASSEMBLY__ -c -o $@ $<

.PHONY: print-cflags
print-cflags:
	@echo $(FLAGS)
