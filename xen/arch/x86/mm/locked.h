/* The forms of under_lock.h that take no proof. Their last caller is pv/emulate/table_write.c. */
#pragma once

#include "arch/x86/mm/under_lock.h"

#define mm_lock(d)    (mm_lock(d).state)
#define mm_unlock(mm) mm_unlock((struct mm_locked){ mm })
#define mm_finish(mm) mm_finish((struct mm_locked){ mm })
#define mm_find_protected_entry(mm, ...)                                                           \
    mm_find_protected_pte((struct mm_locked){ mm }, __VA_ARGS__)
#define mm_swap_entry(mm, ...) mm_swap_pte((struct mm_locked){ mm }, __VA_ARGS__)
