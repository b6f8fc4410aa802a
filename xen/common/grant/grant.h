/* Grant tables, version 1. */
#pragma once

#include "common/domain/domain.h"

/* A negative limit asks for the host's default. */
int grants_init(struct domain *d, int max_frames, int max_maptrack_frames);

/* Drops a dying, stopped domain's mappings and its table. May return -XEN_ERESTART. */
int grants_release(struct domain *d);

/* Also undoes a failed or missing grants_init(). */
void grants_destroy(struct domain *d);

/* Gives one frame of the table, growing it if need be. May return -XEN_ERESTART. */
int grants_get_frame(struct domain *d, unsigned int index, mfn_t *mfn);
unsigned int grants_max_frames(const struct domain *d);

/* Marks the frames that d has granted and that another domain has mapped writable. */
void grants_mark_writable_dirty(struct domain *d);
