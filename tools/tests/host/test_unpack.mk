test_unpack_SOURCES := arch/x86/boot/unpack/unpack.c arch/x86/boot/unpack/decoders.c lib/elf.c \
	lib/format.c lib/string.c
test_unpack_LDLIBS := -llzma -lzstd -llz4 -lz
