/* Code that tests return to, from snippets.S.  Each piece ends in a trap. */
#pragma once

extern const char do_ud2[], do_syscall[], do_spin[], do_nops[], do_int80[], do_sysenter[];
extern const char do_fill_registers[], do_ud2_on_new_stack[];

/* One page of 32-bit code, which runs at any address. */
extern const char page32[], do_int80_32[], do_sysenter_32[], do_syscall_32[], do_ud2_32[];
