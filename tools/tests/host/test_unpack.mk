test_unpack_SOURCES := arch/x86/boot/unpack.c arch/x86/boot/unpack_decoders.c lib/elf.c \
	lib/format.c lib/string.c
test_unpack_LDLIBS := -llzma -lzstd -llz4 -lz
