#include "stretch.h"

#include "loop.h"

#include <stdlib.h>
#include <time.h>

/* A timer costs more than a shorter wait is worth, so that is carried on to the next. */
enum { SHORTEST_TIMER_NS = 50000, NS_PER_S = 1000000000 };

struct slowdown slowdown_of(const struct fields *fields) {
    struct slowdown slowdown = {0};
    const char *factor = optional_text(fields, "slowdown");
    if (factor == NULL) {
        return slowdown;
    }
    char *end;
    slowdown.factor = strtod(factor, &end);
    if (*end != '\0' || !(slowdown.factor >= 1)) {
        die_of_input("not a factor of 1 or more", factor);
    }
    const char *added = field_text(fields, "added_ns");
    for (size_t i = 0; i < MOST_SLOWED_FLIGHTS; i++, added = end) {
        slowdown.added_ns[i] = strtoll(added, &end, 10);
    }
    if (*end != '\0') {
        die_of_input("not the times of a handshake's flights", field_text(fields, "added_ns"));
    }
    return slowdown;
}

static int64_t cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

void stretch_begin(struct stretch *stretch) {
    stretch->has_waited = stretch->busy_until_ns != 0;
    stretch->late_ns = stretch->has_waited ? now_ns() - stretch->busy_until_ns : 0;
    stretch->busy_until_ns = 0;
    stretch_resume(stretch);
}

void stretch_reach_flight(struct stretch *stretch, size_t number) {
    for (; stretch->flights < number && stretch->flights < MOST_SLOWED_FLIGHTS; stretch->flights++) {
        stretch->owed_ns += stretch->slowdown.added_ns[stretch->flights];
    }
}

void stretch_pause(struct stretch *stretch) {
    /* Finding its way back to the call that it waited for is our work, and not the slower client's. */
    if (stretch->slowdown.factor != 0 && !stretch->has_waited) {
        stretch->owed_ns +=
            (int64_t)((stretch->slowdown.factor - 1) * (double)(cpu_ns() - stretch->resumed_cpu_ns));
    }
    stretch->has_waited = false;
}

bool stretch_catch_up(struct stretch *stretch) {
    /* A timer fires a little late. The next wait is that much shorter, so it doesn't add up. */
    if (stretch->owed_ns > 0) {
        int64_t paid_ns = stretch->late_ns < stretch->owed_ns ? stretch->late_ns : stretch->owed_ns;
        stretch->late_ns -= paid_ns;
        stretch->owed_ns -= paid_ns;
    }
    if (stretch->owed_ns < SHORTEST_TIMER_NS) {
        return false;
    }
    stretch->busy_until_ns = now_ns() + stretch->owed_ns;
    stretch->owed_ns = 0;
    return true;
}

bool stretch_holds(struct stretch *stretch) {
    stretch_pause(stretch);
    return stretch_catch_up(stretch);
}

void stretch_resume(struct stretch *stretch) {
    if (stretch->slowdown.factor != 0) {
        stretch->resumed_cpu_ns = cpu_ns();
    }
}
