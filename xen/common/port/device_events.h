/* Tying a physical interrupt to an event channel. The caller holds the domain's LOCK_EVENTS. */
#pragma once

#include "common/domain/domain.h"

int arch_pirq_bind(struct domain *d, unsigned int pirq, unsigned int port, struct vcpu *v);
void arch_pirq_unbind(struct domain *d, unsigned int pirq);
void arch_pirq_move(struct domain *d, unsigned int pirq, struct vcpu *v);
