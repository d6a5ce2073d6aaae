#include "queue.h"

#include <err.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 1024 };

static bool before(const struct queue_entry *a, const struct queue_entry *b) {
    return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->turn < b->turn;
}

static void grow(struct queue *queue) {
    size_t capacity = queue->capacity ? 2 * queue->capacity : FIRST_CAPACITY;
    struct queue_entry *entries = realloc(queue->entries, capacity * sizeof *entries);
    if (entries == NULL) {
        err(EXIT_FAILURE, "realloc");
    }
    queue->entries = entries;
    queue->capacity = capacity;
}

void queue_push(struct queue *queue, struct frame *frame, int64_t due_ns) {
    if (queue->count == queue->capacity) {
        grow(queue);
    }
    struct queue_entry entry = {due_ns, queue->next_turn++, frame};
    size_t hole = queue->count++;
    while (hole > 0 && before(&entry, &queue->entries[(hole - 1) / 2])) {
        queue->entries[hole] = queue->entries[(hole - 1) / 2];
        hole = (hole - 1) / 2;
    }
    queue->entries[hole] = entry;
}

int64_t queue_next_ns(const struct queue *queue) {
    return queue->count > 0 ? queue->entries[0].due_ns : NEVER;
}

struct frame *queue_pop(struct queue *queue, int64_t now_ns) {
    if (queue->count == 0 || queue->entries[0].due_ns > now_ns) {
        return NULL;
    }
    struct queue_entry *entries = queue->entries;
    struct frame *frame = entries[0].frame;
    struct queue_entry last = entries[--queue->count];
    size_t hole = 0;
    for (size_t child = 1; child < queue->count; child = 2 * hole + 1) {
        if (child + 1 < queue->count && before(&entries[child + 1], &entries[child])) {
            child++;
        }
        if (!before(&entries[child], &last)) {
            break;
        }
        entries[hole] = entries[child];
        hole = child;
    }
    entries[hole] = last;
    return frame;
}
