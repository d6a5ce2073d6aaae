// A loss draw, and the ring in which a link program reports its draws.
#ifndef TALLY_DRAW_H
#define TALLY_DRAW_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../headers.h"

enum { MOST_LANES = 65534, RING_DRAWS = 1 << 16 };

struct draw {
    int64_t at_ns;
    uint16_t lane;
    uint16_t port; // The client's, or 0 if the packet has none.
    bool down;
    bool lost;
};

// In shared memory, with one writer and one reader. Its draws are stamped by CLOCK_REALTIME.
struct draw_ring {
    _Alignas(64) uint64_t written;
    uint64_t missed;    // Draws that found the ring full.
    int64_t through_ns; // All packets that came before this, by CLOCK_MONOTONIC, have had their draws.
    _Alignas(64) uint64_t read;
    _Alignas(64) struct draw draws[RING_DRAWS];
};

// Never waits for the reader.
static inline void draw_ring_put(struct draw_ring *ring, struct draw draw) {
    if (ring->written - __atomic_load_n(&ring->read, __ATOMIC_ACQUIRE) == RING_DRAWS) {
        __atomic_store_n(&ring->missed, ring->missed + 1, __ATOMIC_RELEASE);
        return;
    }
    ring->draws[ring->written % RING_DRAWS] = draw;
    __atomic_store_n(&ring->written, ring->written + 1, __ATOMIC_RELEASE);
}

// Of an IPv4 packet, of which `length` bytes are there to read.
static inline uint16_t client_port(const uint8_t *ip, size_t length, bool down) {
    if (length < SHORTEST_IP_BYTES) {
        return 0;
    }
    size_t at = 4U * (ip[0] & 0xfU) + (down ? 2U : 0U);
    bool is_first_fragment = (ip[IP_FRAGMENT] & 0x1f) == 0 && ip[IP_FRAGMENT + 1] == 0;
    bool has_ports = is_first_fragment && (ip[IP_PROTOCOL] == IPPROTO_TCP || ip[IP_PROTOCOL] == IPPROTO_UDP);
    return has_ports && at + 2 <= length ? (uint16_t)(ip[at] << 8 | ip[at + 1]) : 0;
}

#endif
