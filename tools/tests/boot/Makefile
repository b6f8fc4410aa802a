# Builds the probe kernel, in the plainest layout and in Linux's.

BUILD ?= ../../../build
OUT := $(BUILD)/tests/boot
XEN_HEADERS ?= /usr/include/xen

FLAGS := -std=gnu11 -O2 -Wall -Wextra -Werror -ffreestanding -nostdinc -fno-pie -mcmodel=kernel \
         -mgeneral-regs-only -mno-red-zone -fno-stack-protector -fcf-protection=none -D__XEN_TOOLS__ \
         -isystem $(XEN_HEADERS) -isystem $(shell $(CC) -print-file-name=include)
LINK := -nostdlib -static -no-pie -Wl,-Ttext-segment=0xffffffff80100000,--build-id=none

.PHONY: all print-cflags
all: $(OUT)/plain $(OUT)/like-linux

$(OUT)/like-linux: FLAGS += -DLIKE_LINUX
$(OUT)/plain $(OUT)/like-linux: probe.c firmware_probe.c probe.h Makefile
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(LINK) -o $@ $(filter %.c,$^)

print-cflags:
	@echo $(FLAGS)
