/* Joins OpenSSL's handshake to ngtcp2's CRYPTO frames, by SSL_set_quic_tls_cbs. */
#ifndef S_TIMER_QUIC_CRYPTO_H
#define S_TIMER_QUIC_CRYPTO_H

#include "flights.h"
#include "tls/handshake.h"

#include <ngtcp2/ngtcp2.h>

struct crypto {
    struct handshake tls;
    ngtcp2_conn *conn;
    struct flights *flights;
    ngtcp2_encryption_level read_level, write_level;
    /* What OpenSSL has yet to take of the frame that ngtcp2 is delivering. */
    const uint8_t *unread;
    size_t unread_bytes;
    uint8_t parameters[256]; /* ours, which OpenSSL does not copy */
    bool has_parameters;     /* the server's */
    BIO *copy;               /* if not NULL, gets all that the client says */
};

/* It must not move afterwards. The caller frees its `tls.ssl`, before `conn`. */
void crypto_init(struct crypto *, ngtcp2_conn *conn, struct suite *, bool for_ticket, struct flights *);

#endif
