/*
 * A pairing heap: no node's key is below its parent's. Insertion takes constant time, and removal
 * amortised logarithmic time. Nothing recurses.
 */
#include "lib/priority_queue.h"

static void attach(struct priority_node **place, struct priority_node *node)
{
    *place = node;
    if (node)
        node->referrer = place;
}

/* Joins two trees, either of which may be missing. The result's sibling is left undefined. */
static struct priority_node *join(struct priority_node *one, struct priority_node *other)
{
    if (!one || !other)
        return one ? one : other;

    struct priority_node *parent = other->key < one->key ? other : one;
    struct priority_node *child = parent == one ? other : one;

    attach(&child->sibling, parent->child);
    attach(&parent->child, child);
    return parent;
}

/* Joining neighbours first, and then those pairs from last to first, keeps the tree shallow. */
static struct priority_node *join_siblings(struct priority_node *node)
{
    struct priority_node *pairs = NULL, *tree = NULL;

    while (node) {
        struct priority_node *rest = node->sibling ? node->sibling->sibling : NULL;
        struct priority_node *pair = join(node, node->sibling);

        pair->sibling = pairs;
        pairs = pair;
        node = rest;
    }
    while (pairs) {
        struct priority_node *rest = pairs->sibling;

        tree = join(tree, pairs);
        pairs = rest;
    }
    return tree;
}

static void add_tree(struct priority_queue *queue, struct priority_node *tree)
{
    attach(&queue->first, join(queue->first, tree));
    if (queue->first)
        queue->first->sibling = NULL;
}

void priority_queue_insert(struct priority_queue *queue, struct priority_node *node, int64_t key)
{
    *node = (struct priority_node){ .key = key };
    add_tree(queue, node);
}

void priority_queue_remove(struct priority_queue *queue, struct priority_node *node)
{
    if (!priority_node_is_queued(node))
        return;

    attach(node->referrer, node->sibling);
    node->referrer = NULL;
    add_tree(queue, join_siblings(node->child));
}
