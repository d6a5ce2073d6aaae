#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "sources.h"

#include <err.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "stamps.h"
#include "tap.h"

enum {
    MOST_LINKS = 64,
    MOST_TAPS = 2,
    // How long the rings may go unread. At 100,000 packets a second they last for 650 and 160 ms.
    LINK_SLEEP_MS = 25,
    TAP_SLEEP_MS = 4,
    WAIT_STEP_NS = 200000,
    // A packet passes from one tap to the other in microseconds. One that is seen too late counts as missed.
    TAP_SETTLING_NS = 2000000,
};

static struct link {
    struct draw_ring *ring;
    uint64_t missed;
    int wake_fd;
    bool has_ended;
} links[MOST_LINKS];
static size_t link_count;
static struct tap taps[MOST_TAPS];
static size_t tap_count;
static struct stamps stamps;

static int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// Three times, since a reading that is interrupted says little.
static void compare_clocks(void) {
    for (int i = 0; i < 3; i++) {
        int64_t before_ns = clock_ns(CLOCK_MONOTONIC);
        int64_t wall_ns = clock_ns(CLOCK_REALTIME);
        stamps_compare(&stamps, before_ns, wall_ns, clock_ns(CLOCK_MONOTONIC));
    }
}

static int64_t to_monotonic(int64_t wall_ns) {
    int64_t at_ns = stamps_convert(&stamps, wall_ns);
    if (at_ns > stamps.compared_ns || at_ns < stamps.through_ns) {
        compare_clocks(); // The wall clock may have been set just now.
        at_ns = stamps_convert(&stamps, wall_ns);
    }
    return at_ns;
}

void sources_add_link(int ring_fd, int wake_fd) {
    if (link_count == MOST_LINKS) {
        errx(EXIT_FAILURE, "more than %d link programs", MOST_LINKS);
    }
    struct draw_ring *ring = mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, ring_fd, 0);
    if (ring == MAP_FAILED) {
        err(EXIT_FAILURE, "mmap");
    }
    links[link_count++] = (struct link){.ring = ring, .wake_fd = wake_fd};
}

void sources_add_tap(int socket, bool down) {
    if (tap_count == MOST_TAPS) {
        errx(EXIT_FAILURE, "more than %d taps", MOST_TAPS);
    }
    tap_open(&taps[tap_count++], socket, down);
}

// Returns the time before which it has no more draws to give.
static int64_t read_link(struct link *link, struct ledger *ledger) {
    struct draw_ring *ring = link->ring;
    int64_t through_ns = __atomic_load_n(&ring->through_ns, __ATOMIC_ACQUIRE);
    uint64_t written = __atomic_load_n(&ring->written, __ATOMIC_ACQUIRE);
    for (uint64_t at = ring->read; at < written; at++) {
        struct draw draw = ring->draws[at % RING_DRAWS];
        draw.at_ns = to_monotonic(draw.at_ns);
        ledger_add(ledger, draw);
    }
    __atomic_store_n(&ring->read, written, __ATOMIC_RELEASE);
    uint64_t missed = __atomic_load_n(&ring->missed, __ATOMIC_ACQUIRE);
    ledger->missed += (int64_t)(missed - link->missed);
    link->missed = missed;
    return link->has_ended ? INT64_MAX : through_ns;
}

static void read_all(struct ledger *ledger) {
    compare_clocks();
    int64_t through_ns = stamps.compared_ns - (tap_count > 0 ? TAP_SETTLING_NS : 0);
    for (size_t i = 0; i < link_count; i++) {
        int64_t own_ns = read_link(&links[i], ledger);
        through_ns = own_ns < through_ns ? own_ns : through_ns;
    }
    for (size_t i = 0; i < tap_count; i++) {
        through_ns = tap_read(&taps[i], ledger, to_monotonic) ? through_ns : 0;
    }
    stamps_advance(&stamps, through_ns, clock_ns(CLOCK_MONOTONIC));
}

static void wake(struct link *link) {
    struct pollfd pipe = {link->wake_fd, POLLOUT, 0};
    poll(&pipe, 1, 0);
    if ((pipe.revents & POLLERR) || ((pipe.revents & POLLOUT) && write(link->wake_fd, "\n", 1) < 0)) {
        link->has_ended = true;
    }
}

void sources_read_until_readable(struct ledger *ledger, int fd) {
    struct pollfd watched[1 + MOST_TAPS] = {{fd, POLLIN, 0}};
    while (watched[0].revents == 0) {
        bool taps_are_idle = tap_count > 0;
        for (size_t i = 0; i < tap_count; i++) {
            watched[1 + i] = (struct pollfd){taps[i].socket, POLLIN, 0};
        }
        uint64_t before = taps[0].slots_filled + taps[1].slots_filled;
        read_all(ledger);
        taps_are_idle &= before == taps[0].slots_filled + taps[1].slots_filled && stamps.set_ns == 0;
        if (taps_are_idle) {
            poll(watched, 1 + tap_count, -1);
        } else {
            poll(watched, 1, tap_count > 0 ? TAP_SLEEP_MS : LINK_SLEEP_MS);
        }
    }
}

void sources_read_through(struct ledger *ledger, int64_t until_ns, int fd) {
    for (read_all(ledger); stamps.through_ns < until_ns; read_all(ledger)) {
        for (size_t i = 0; i < link_count; i++) {
            wake(&links[i]);
        }
        struct pollfd asker = {fd, 0, 0};
        if (ppoll(&asker, 1, &(struct timespec){.tv_nsec = WAIT_STEP_NS}, NULL) > 0) {
            exit(EXIT_SUCCESS);
        }
    }
}

int64_t sources_earliest_ns(int64_t at_ns) {
    return stamps_earliest(&stamps, at_ns);
}
