/* What each CPU feature is called, and which others it needs. */
#pragma once

#include "arch/x86/cpu/cpuid_table.h"

#define FEATURE_NAME_SIZE 24

/* Spells the name as Xen's options do, such as "sse4-1". It is empty if the bit has none. */
void feature_name(unsigned int feature, char name[FEATURE_NAME_SIZE]);

/* Gives -1 for an unknown name. Neither letter case nor `_` for `-` matters. */
int feature_by_name(const char *name);

/* Takes from a table every feature that needs one that the table lacks. */
void features_drop_unsupported(struct cpuid_table *table);
