# The targets that install Xenolith, in the top-level Makefile.

PREFIX ?= /usr/local
DEB_PACKAGES := build-essential debhelper
DEB_SOURCE := $(BUILD)/deb/xenolith

# GRUB's script takes every /boot/xen*, and makes the highest version its default entry.  With the
# "+", that is this name and not Debian's xen-4.17-amd64.gz.  Debian 13's GRUB sorts otherwise, and
# grub.cfg in this folder tells it which comes first.
BOOT_IMAGE = /boot/xenolith-4.17+$(XENOLITH_VERSION).gz
MANUAL = $(wildcard *.md tools/*/README.md) $(shell find docs -type f)

include Config.mk

.PHONY: deb install install-hypervisor

## make deb        write the Debian packages xenolith and xenolith-utils to build/
deb: build-packages
	@$(INSTALL_PACKAGES) $(DEB_PACKAGES)
	rm -rf $(BUILD)/deb $(BUILD)/xenolith*.deb
	mkdir -p $(DEB_SOURCE)
	cp -r Config.mk Makefile $(wildcard *.md) docs tools xen tools/package/debian $(DEB_SOURCE)
	cd $(DEB_SOURCE) && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign
	cp $(BUILD)/deb/*.deb $(BUILD)

## make install    install the same files without a package; then run update-grub
##     PREFIX=/usr/local   where, but for the hypervisor in /boot; DESTDIR=... goes before both
install: install-hypervisor install-xenolithctl

install-hypervisor: all
	install -D -m 644 $(BUILD)/xenolith.gz '$(DESTDIR)$(BOOT_IMAGE)'
	for page in $(MANUAL); do \
	    install -D -m 644 $$page '$(DESTDIR)$(PREFIX)'/share/doc/xenolith/$$page || exit; \
	done
