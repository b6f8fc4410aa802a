test_boot_info_SOURCES := lib/string.c \
	$(addprefix arch/x86/boot/,boot_info.c memory_map.c multiboot1.c multiboot2.c)
