test_boot_info_SOURCES := lib/string.c \
	arch/x86/boot/loader/boot_info.c arch/x86/boot/loader/memory_map.c arch/x86/boot/loader/multiboot1.c arch/x86/boot/loader/multiboot2.c
