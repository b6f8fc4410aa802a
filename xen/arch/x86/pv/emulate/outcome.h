/* How the emulation of a privileged instruction can end. */
#pragma once

enum outcome {
    OUTCOME_DONE,    /* step over the instruction */
    OUTCOME_REFUSED, /* nothing has changed, and the #GP is the guest's */
    OUTCOME_STAY,    /* another exception was raised, or the instruction must run again */
};
