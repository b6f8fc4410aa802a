test_microcode_SOURCES := arch/x86/cpu/microcode.c arch/x86/cpu/microcode_files.c \
	lib/blob.c lib/cpio.c lib/options.c lib/string.c
test_microcode_HELPERS := quiet_log.c
