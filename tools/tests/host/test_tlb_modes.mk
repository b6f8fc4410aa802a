test_tlb_modes_SOURCES := arch/x86/tlb/modes.c
