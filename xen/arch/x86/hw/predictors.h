/* Branch predictors that no MSR controls. */
#pragma once

/* Overwrites the return-stack buffer with entries that lead speculation nowhere. */
void hw_refill_return_stack(void);
