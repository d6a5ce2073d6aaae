#include "flights.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void flights_add(struct flights *flights, bool is_sent, bool is_initial, size_t bytes) {
    bool is_new =
        flights->count == flights->in_handshake || flights->each[flights->count - 1].is_sent != is_sent;
    if (is_new && flights->count == MOST_FLIGHTS) {
        return;
    }
    if (is_new) {
        flights->each[flights->count++] = (struct flight){
            .is_sent = is_sent,
            .first_datagram = is_sent ? flights->datagrams_sent : flights->datagrams_received};
    }
    struct flight *flight = &flights->each[flights->count - 1];
    *(is_initial ? &flight->initial_bytes : &flight->later_bytes) += bytes;
}

size_t flights_sent(const struct flights *flights) {
    size_t count = 0;
    for (size_t i = 0; i < flights->count; i++) {
        count += flights->each[i].is_sent;
    }
    return count;
}

void flights_end_handshake(struct flights *flights, struct sample *sample) {
    flights->in_handshake = flights->count;
    for (const struct flight *flight = flights->each; flight < flights->each + flights->count; flight++) {
        *(flight->is_sent ? &sample->bytes_sent : &sample->bytes_received) +=
            flight->initial_bytes + flight->later_bytes;
    }
}

void flights_describe(const struct flights *flights, struct sample *sample) {
    for (size_t i = 0; i < flights->count; i++) {
        const struct flight *flight = &flights->each[i];
        size_t used = strlen(sample->flights);
        snprintf(sample->flights + used, sizeof sample->flights - used,
                 "%c:%" PRIu32 ":%" PRIu64 ":%" PRIu64 " %s", flight->is_sent ? 'w' : 'r',
                 flight->first_datagram, flight->initial_bytes, flight->later_bytes,
                 i + 1 == flights->in_handshake ? "h " : "");
    }
}
