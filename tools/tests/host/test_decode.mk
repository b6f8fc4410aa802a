test_decode_SOURCES := arch/x86/pv/decode.c
