/* One TLS handshake, over whichever transport, and the checks of what it negotiated. */
#ifndef S_TIMER_HANDSHAKE_H
#define S_TIMER_HANDSHAKE_H

#include "core/sample.h"
#include "suite.h"

/* Read from the messages themselves, so that the checks don't rest on how OpenSSL was configured. */
struct seen {
    int client_hellos, group, sigalg, compression;
    bool server_certificate, client_signature, ticket;
};

struct handshake {
    struct suite *suite;
    SSL *ssl;
    struct seen seen;
    bool for_ticket; /* a full handshake, whose ticket later ones resume */
};

/* It must not move afterwards. The caller frees its `ssl`. */
void handshake_init(struct handshake *, struct suite *, bool for_ticket);
/* Once it is complete, note what was negotiated. MISMATCH if that is not what was asked for. */
enum outcome handshake_check(const struct handshake *, struct sample *);
/* Why OpenSSL gave up. */
const char *handshake_failure(const struct handshake *);
/* Once the ticket has been seen, leave it with the suite. */
void handshake_keep_ticket(const struct handshake *);

#endif
