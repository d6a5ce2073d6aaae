/* One QUIC connection, from datagrams to an outcome. It has no socket and no timer. */
#ifndef S_TIMER_QUIC_SESSION_H
#define S_TIMER_QUIC_SESSION_H

#include "crypto.h"
#include "http3.h"

enum { LARGEST_DATAGRAM = 1472 };

struct quic_settings {
    struct suite *suite;
    size_t datagram_bytes;
    uint64_t initcwnd; /* in datagrams */
    int64_t initial_rtt_ns;
    bool expect_retry;
    char *qlog_file; /* if not NULL, each connection writes it anew */
};

enum purpose {
    TO_TIME,       /* a checked handshake, and a fetch if there is a page */
    TO_GET_TICKET, /* a full handshake that leaves its ticket with the suite */
    TO_LOAD,       /* a ready-made ClientHello, up to the first byte of the answer */
};

struct session {
    const struct quic_settings *settings;
    enum purpose purpose;
    int64_t page_bytes;
    struct sample *sample;
    ngtcp2_conn *conn;
    ngtcp2_path_storage path;
    struct crypto crypto;
    struct http3 http3;
    struct flights flights;
    FILE *qlog;
    bool was_retried, is_checked, is_answered;
    ngtcp2_ccerr close_error;
    enum outcome failure; /* PENDING while there is none */
};

struct session *session_new(const struct quic_settings *, enum purpose, int64_t page_bytes, struct sample *);
void session_receive(struct session *, const uint8_t *datagram, size_t length);
/* Do what is due by now. */
void session_wake(struct session *);
/* Write the next datagram to send, and give its length, or 0 if there is none. */
size_t session_send(struct session *, uint8_t datagram[LARGEST_DATAGRAM]);
/* Ask once all has been sent. It notes the sample's times. */
enum outcome session_outcome(struct session *);
/* When it must next be woken, or 0. */
int64_t session_wake_ns(const struct session *);
/* Free it, and write the datagram that tells the server. If that has a length, a loss of it shows within
 * `linger_ns`, when the server probes. */
size_t session_close(struct session *, uint8_t datagram[LARGEST_DATAGRAM], int64_t *linger_ns);

/* The same for every connection of a suite but for its keys, since the client has no connection id. */
hello_writer session_write_hello;

#endif
