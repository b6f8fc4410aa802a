test_acpi_SOURCES := drivers/acpi.c
test_acpi_HELPERS := quiet_log.c
