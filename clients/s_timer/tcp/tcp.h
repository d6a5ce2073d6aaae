/* What the drivers that run over TCP share: connecting, and closing. */
#ifndef S_TIMER_TCP_H
#define S_TIMER_TCP_H

#include "core/driver.h"

/* The first member of such a driver's state. */
struct tcp {
    bool connect_called;
};

/* Make the socket, and a zeroed state of that size. */
void *tcp_open(struct connection *, size_t state_size);
/* OK once it is connected. */
enum outcome tcp_connect(struct connection *);
uint32_t tcp_segments_sent(const struct connection *);
/* Note the end of the handshake that runs over this socket. */
void tcp_end_handshake(struct sample *, int fd, uint64_t bytes_sent, uint64_t bytes_received);
/* At the end of a fetch, note its packets. Hands back the outcome for the caller to return. */
enum outcome tcp_count_packets(struct connection *, enum outcome);
bool tcp_finish(struct connection *);
bool tcp_is_closed(struct connection *);
/* Throw away what has arrived. True once the peer has closed. */
bool tcp_drain(int fd);

#endif
