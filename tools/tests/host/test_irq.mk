test_irq_SOURCES := $(addprefix arch/x86/platform/,irq.c pirq.c msi.c physdev.c ports.c) \
	drivers/pci.c common/iomem.c
test_irq_HELPERS := quiet_log.c fake_devices.c
