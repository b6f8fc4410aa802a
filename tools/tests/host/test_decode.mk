test_decode_SOURCES := arch/x86/pv/emulate/decode.c
