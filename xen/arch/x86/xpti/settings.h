/* What an administrator has asked for guests by UUID, whether or not they exist. */
#pragma once

#include "arch/x86/xpti/isolation_policy.h"
#include "lib/abi.h"

#define MAX_GUEST_SETTINGS 2048

/* Both choices are CHOICE_DEFAULT for a guest that has no setting. */
struct isolation_request xpti_settings_find(const xen_domain_handle_t uuid);

/* Two defaults remove the setting. Fails with -XEN_ENOSPC beyond MAX_GUEST_SETTINGS. */
int xpti_settings_store(const xen_domain_handle_t uuid, struct isolation_request request);

/* Returns false if there are no more than `index` settings. */
bool xpti_settings_uuid_at(unsigned long index, xen_domain_handle_t uuid);
