/* Which domains are isolated, and in which TLB mode they run. */
#pragma once

#include "arch/x86/tlb/modes.h"

struct isolation {
    bool xpti;
    enum tlb_mode tlb_mode;
};

enum choice {
    CHOICE_DEFAULT,
    CHOICE_OFF,
    CHOICE_ON
};

/* What an administrator asks for one domain. The defaults come from the boot options. */
struct isolation_request {
    enum choice xpti, pcid;
};

enum pcid_rule {
    PCID_NONE,
    PCID_ALL,
    PCID_WITH_XPTI,
    PCID_WITHOUT_XPTI
};

/* Settles what the options left to the CPU, and logs the result. */
void policy_init(void);

struct isolation policy_decide(bool is_dom0, struct isolation_request request);

/* For a domain that exists, which keeps the rule of its creation. */
struct isolation policy_decide_under(enum pcid_rule rule, bool is_dom0,
                                     struct isolation_request request);

/* For domains created from now on. */
bool policy_set_pcid_rule(const char *text);
enum pcid_rule policy_pcid_rule(void);
const char *policy_pcid_rule_name(void);

bool policy_uses_fast_paths(void);
bool policy_uses_global_pages(void);
const char *tlb_mode_name(enum tlb_mode mode);
