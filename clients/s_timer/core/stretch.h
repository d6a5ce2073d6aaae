/* A slower client, live. A connection does its computing at this machine's speed, and then stays off its
 * socket for as long as the slower one would still be busy. Other connections go on meanwhile.
 *
 * As in replay, compute time is the CPU time outside the socket's calls.
 */
#ifndef S_TIMER_STRETCH_H
#define S_TIMER_STRETCH_H

#include "fields.h"

#include <stdbool.h>

enum { MOST_SLOWED_FLIGHTS = 3 };

struct slowdown {
    double factor;                         /* 0 if the client is not slowed */
    int64_t added_ns[MOST_SLOWED_FLIGHTS]; /* beyond that, before each of its first flights */
};

struct stretch {
    struct slowdown slowdown;
    int64_t busy_until_ns; /* not 0 while it is held: advance it then, and no sooner */
    int64_t resumed_cpu_ns, owed_ns, late_ns;
    size_t flights;
    bool has_waited;
};

/* From the fields `slowdown` and `added_ns`, which has numbers separated by spaces. */
struct slowdown slowdown_of(const struct fields *);

/* At the start of a driver's step. */
void stretch_begin(struct stretch *);
/* Before it sends a part of its flight of this number, counted from 1. */
void stretch_reach_flight(struct stretch *, size_t number);
/* Before a read or a write. If true, end the step as PENDING, and begin the next one with the same call. */
bool stretch_holds(struct stretch *);
/* Its two halves, to put a wait off: count the time so far, and wait for all that has been counted. */
void stretch_pause(struct stretch *);
bool stretch_catch_up(struct stretch *);
/* After the read or the write. */
void stretch_resume(struct stretch *);

#endif
