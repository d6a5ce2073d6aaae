// Frames waiting for their time. The queue has no clock of its own, and no limit.
#ifndef LINK_QUEUE_H
#define LINK_QUEUE_H

#include "frame.h"

#define NEVER INT64_MAX

struct queue_entry {
    int64_t due_ns;
    uint64_t turn; // Frames due at one time leave in the order in which they came.
    struct frame *frame;
};

// A binary heap. All zero is an empty queue.
struct queue {
    struct queue_entry *entries;
    size_t count;
    size_t capacity;
    uint64_t next_turn;
};

void queue_push(struct queue *queue, struct frame *frame, int64_t due_ns);

// When the next frame is due, or NEVER.
int64_t queue_next_ns(const struct queue *queue);

// The earliest frame that is due at `now_ns`, or NULL.
struct frame *queue_pop(struct queue *queue, int64_t now_ns);

#endif
