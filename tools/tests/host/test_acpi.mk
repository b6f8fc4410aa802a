test_acpi_SOURCES := drivers/acpi/acpi.c
test_acpi_HELPERS := quiet_log.c
