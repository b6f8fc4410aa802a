/* Random grant and event calls on the real mm. The scripts tell the model which frames are held. */
#pragma once

#include "fuzz.h"
#include "mm/world.h"

#define SCRIPT_GUESTS 3
#define SCRIPT_FRAMES 4
#define GRANT_FRAMES  2
#define LAST_PORT     6

struct channel_totals {
    unsigned long maps, unmaps, copies, refused_grants, deliveries, fifo_pages;
};

extern struct channel_totals totals;

/* By domain: whether it has had a kick, or its pollers a wake-up. */
extern bool woken[SCRIPT_GUESTS];

/* Mostly one of a few frames of this domain, which may by now be a table or be gone. */
mfn_t choose_frame(domid_t id);
domid_t choose_domain(void);

/* Enters and runs a hypercall once. The caller updates the model, and then calls world_leave(). */
long call_and_stay(struct vcpu *v, hypercall_handler *handler, unsigned long *args);

bool holds_have_room(unsigned int count);

void act_on_grants(struct vcpu *v);

void act_on_events(struct vcpu *v);
void forget_events(const struct guest *guest);
void check_ports(void);
