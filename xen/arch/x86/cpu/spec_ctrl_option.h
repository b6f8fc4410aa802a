/* What the administrator has asked of the defences, by `spec-ctrl=`. */
#pragma once

#include "lib/options.h"

struct spec_ctrl_option {
    enum choice verw, rsb, ibpb, ibrs, ssbd, bhi_dis_s, gds_mit, guest_controls, bp_spec_reduce;

    /* `spec-ctrl=no`, which also changes the defaults of XPTI, of the L1TF checks and of TSX. */
    bool all_off;
};

extern struct spec_ctrl_option spec_ctrl_option;
