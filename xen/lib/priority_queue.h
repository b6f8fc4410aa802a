/* A queue that gives its smallest key first. Nodes are embedded, so nothing is allocated. */
#pragma once

#include "lib/types.h"

struct priority_node {
    int64_t key;
    struct priority_node *child, *sibling;
    struct priority_node **referrer; /* the pointer that leads here, or NULL outside a queue */
};

/* All zero is an empty queue. */
struct priority_queue {
    struct priority_node *first;
};

static inline bool priority_node_is_queued(const struct priority_node *node)
{
    return node->referrer;
}

void priority_queue_insert(struct priority_queue *queue, struct priority_node *node, int64_t key);

/* Does nothing to a node that is in no queue. */
void priority_queue_remove(struct priority_queue *queue, struct priority_node *node);
