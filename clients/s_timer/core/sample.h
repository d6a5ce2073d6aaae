/* What one attempt found out. */
#ifndef S_TIMER_SAMPLE_H
#define S_TIMER_SAMPLE_H

#include <stdbool.h>
#include <stdint.h>

enum outcome {
    PENDING,
    OK,
    TIMEOUT,
    CONNECT_ERROR,
    TLS_ERROR,
    MISMATCH,
    HTTP_ERROR,
    TRUNCATED,
    UNFINISHED,
    COMMAND_ERROR
};
enum { NO_PORT = -1 };

/* Times are instants of the monotonic clock, and 0 where the attempt did not get that far. */
struct sample {
    int64_t id;
    enum outcome outcome;
    int64_t scheduled_ns, started_ns, tcp_ns, handshake_ns, first_byte_ns, total_ns;
    int64_t finished_ns; /* when the outcome was known */
    int64_t cpu_ns;      /* of other processes that made the attempt */
    int64_t rtt_ns;      /* the least that QUIC measured */
    int client_port;
    int backup_port; /* of the second connection, or 0 */
    const char *group;
    bool hello_retry, resumed;
    uint64_t bytes_sent, bytes_received;
    uint64_t first_byte_offset; /* TLS bytes received by first_byte_ns */
    uint32_t segments_sent;
    uint32_t handshake_packets, total_packets; /* those that carry data, in both directions */
    int64_t crowded_pct;                       /* what other work took of the cores just before a page */
    uint32_t connections;                      /* of a page */
    const char *page;                          /* what the pilot tells of a page, or NULL */
    char flights[192];                         /* as quic/flights.h says */
    char detail[384];
};

const char *outcome_name(enum outcome);

/* Set the detail, and hand back the outcome for the caller to return. */
enum outcome sample_fail(struct sample *, enum outcome, const char *detail);
/* The outcome for a socket error: the kernel giving up is a timeout, anything else is `otherwise`. */
enum outcome sample_fail_errno(struct sample *, enum outcome otherwise, int error);

#endif
