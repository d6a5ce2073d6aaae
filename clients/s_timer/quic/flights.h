/* What each side says in turn, for the flight model.
 *
 * As text, a flight is "LETTER:DATAGRAM:INITIAL:LATER". It is written (w) or read (r) by the client, from
 * that one of its sender's datagrams on, and has so many bytes in Initial packets and in later ones.
 * An "h" marks the end of the handshake.
 */
#ifndef S_TIMER_QUIC_FLIGHTS_H
#define S_TIMER_QUIC_FLIGHTS_H

#include "core/sample.h"

#include <stddef.h>

/* Two hellos with their answers, a Finished, a request and a page. */
enum { MOST_FLIGHTS = 7 };

struct flights {
    struct flight {
        bool is_sent;
        uint32_t first_datagram;
        uint64_t initial_bytes, later_bytes;
    } each[MOST_FLIGHTS];
    size_t count, in_handshake;
    uint32_t datagrams_sent, datagrams_received;
};

void flights_add(struct flights *, bool is_sent, bool is_initial, size_t bytes);
/* Note the handshake's bytes in the sample. */
void flights_end_handshake(struct flights *, struct sample *);
void flights_describe(const struct flights *, struct sample *);
/* How many the client has begun. */
size_t flights_sent(const struct flights *);

#endif
