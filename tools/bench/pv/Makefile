# Builds the PV guest of `make bench-NAME`: the PV tests' runtime with the "tests" in the folder NAME.

NAME ?= growth
BUILD ?= ../../../build
PV := ../../tests/pv

OUT := $(BUILD)/bench/$(NAME)-guest
FLAGS := -I. $(subst -Iruntime,-I$(PV)/runtime,$(shell $(MAKE) -s -C $(PV) print-cflags))
SOURCES := $(sort $(wildcard *.c $(NAME)/*.c $(PV)/runtime/*.[cS])) $(PV)/tests/snippets.S
HEADERS := $(wildcard *.h $(NAME)/*.h $(PV)/*/*.h ../../tlbcpu/guest/*.h)
OBJECTS := $(addprefix $(OUT)/,$(addsuffix .o,$(notdir $(SOURCES))))
VPATH := $(NAME) $(PV)/runtime $(PV)/tests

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
