/* One connection, from its scheduled start to its close. */
#ifndef S_TIMER_ATTEMPT_H
#define S_TIMER_ATTEMPT_H

#include "live.h"

#include <sys/socket.h>

enum attempt_kind {
    LIVE = 'L',
    TICKET = 'T',  /* an untimed full handshake that gets the ticket for later resumed ones */
    BALLAST = 'B', /* a ClientHello and no more: load for the server */
    REPLAY = 'R',
};

struct attempt_plan {
    int64_t id, start_ns, timeout_ns, page_bytes;
    enum attempt_kind kind;
    struct suite *suite;
    uint32_t script;
    struct sockaddr_storage address;
    /* Each is called once for every attempt; on_closed, which may be NULL, comes last. */
    void (*on_sample)(const struct sample *);
    void (*on_closed)(int64_t id);
};

/* Exits unless `host` is a numeric IPv4 or IPv6 address. */
struct sockaddr_storage parse_address(const char *host, int port);
void attempt_schedule(const struct attempt_plan *);
/* How many have been scheduled and are not yet closed. */
size_t attempts_open(void);

#endif
