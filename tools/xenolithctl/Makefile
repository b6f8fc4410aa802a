# Builds xenolithctl. It is static, so that one file also runs in a guest with no Xen libraries.

include ../../Config.mk

BUILD ?= ../../build
PREFIX ?= /usr/local
PROGRAM := $(BUILD)/xenolithctl

SOURCES := $(sort $(wildcard *.c commands/*.c preflight/*.c))
LANGUAGE := -std=gnu11 $(WARNINGS) -D_GNU_SOURCE -DXENOLITH_VERSION='"$(XENOLITH_VERSION)"'
LIBRARIES := -lxlutil -lxenhypfs -lxenstore -lxencall -lxentoollog -lxentoolcore -lz

# libxlutil needs this one function of libxenlight, and only for a getter that is never called here.
WITHOUT_LIBXENLIGHT := -Wl,--defsym=libxl_defbool_set=abort

.PHONY: all install print-cflags
.DELETE_ON_ERROR:

all: $(PROGRAM)

$(PROGRAM): $(SOURCES) xenolithctl.h Makefile ../../Config.mk
	@mkdir -p $(@D)
	@echo '  CC   xenolithctl'
	@$(CC) $(LANGUAGE) -O2 -static -s -o $@ $(SOURCES) $(LIBRARIES) $(WITHOUT_LIBXENLIGHT)

# For tools/tests/tooling/test_xenolithctl.py: a folder stands in for the hypervisor.
$(PROGRAM)-on-files: $(SOURCES) xenolithctl.h test/stand_ins.c Makefile
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) -g -fsanitize=address,undefined -fno-sanitize-recover=all -o $@ \
		$(filter-out platform.c,$(SOURCES)) test/stand_ins.c -l:libxlutil.a $(WITHOUT_LIBXENLIGHT)

install: $(PROGRAM)
	install -D $(PROGRAM) $(DESTDIR)$(PREFIX)/bin/xenolithctl
	install -D -m 644 xenolithctl.8 $(DESTDIR)$(PREFIX)/share/man/man8/xenolithctl.8
	install -D -m 644 completion.bash \
		$(DESTDIR)$(PREFIX)/share/bash-completion/completions/xenolithctl
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/systemd/system \
		xenolith-isolation.service xenolith-names.service

print-cflags:
	@echo $(LANGUAGE)
