test_irq_SOURCES := arch/x86/platform/irq/irq.c arch/x86/platform/irq/pirq.c arch/x86/platform/irq/msi.c arch/x86/platform/irq/physdev.c arch/x86/platform/ports.c \
	drivers/pci/pci.c common/mem/device_memory.c
test_irq_HELPERS := quiet_log.c fake_devices.c
