/* Repeats one operation for a time, and sums up how long each call took. */
#ifndef PRIMITIVES_STOPWATCH_H
#define PRIMITIVES_STOPWATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An operation keeps this many of its results, for the next operation to check in turn. */
enum { KEPT_RESULTS = 8 };

typedef struct {
    const char *name;
    size_t count;
    double median_ns;
    double mean_ns;
    double deviation_ns;
    double median_cycles; /* 0 without a counter */
} timing;

/* `round` counts from 0. */
typedef bool operation(void *state, size_t round);

/* Round 0 warms up and is not timed, so `result->count` + 1 rounds run. False if any of them fails. */
bool stopwatch_time(timing *result, const char *name, operation *run, void *state, uint64_t duration_ns);

/* How many of the places for results an operation has filled. */
size_t stopwatch_kept(const timing *result);

#endif
