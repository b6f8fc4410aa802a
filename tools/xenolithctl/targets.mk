# xenolithctl's targets in the top-level Makefile.

.PHONY: xenolithctl install-xenolithctl

all: xenolithctl

xenolithctl: build-packages
	@$(MAKE) -s -C tools/xenolithctl BUILD=$(BUILD)

## make install-xenolithctl  install build/xenolithctl, its manual, completion and systemd unit
##     PREFIX=/usr/local   where; DESTDIR=... goes before it
install-xenolithctl: build-packages
	@$(MAKE) -C tools/xenolithctl BUILD=$(BUILD) install
