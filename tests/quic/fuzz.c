/* libFuzzer's entry for what our QUIC client does with a server's bytes. The first byte says where they
 * enter.
 *
 * Random datagrams never pass the AEAD, so there are also ways in behind it. */
#include "quic/session.h"
#include "tls/client_hello.h"

#include <ngtcp2/ngtcp2_crypto.h>
#include <openssl/provider.h>
#include <stdlib.h>
#include <string.h>

enum entry { DATAGRAMS, HANDSHAKE_BYTES, HTTP3_STREAMS, SEALED_BYTES, ENTRIES };
enum { PAGE_BYTES = 5 };

static struct quic_settings settings = {.datagram_bytes = 1200, .initcwnd = 10, .initial_rtt_ns = 333000000};

int pqtestbed_provider_init(void);
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *input, size_t length);

/* suite.c names it, and no suite here needs it. */
int pqtestbed_provider_init(void) {
    return 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    const struct fields fields = {
        3, {"groups", "server_name", "ca_file"}, {"X25519", "a.test", getenv("CA")}};
    struct refusal refusal = {0};
    settings.suite = suite_define(&fields, &refusal, session_write_hello);
    if (refusal.field != NULL) {
        abort();
    }
    return 0;
}

/* A piece is a byte that says what it is, a byte for its length, and that many more. Each gets its own
 * allocation, so that a read past its end is seen. */
static void feed(struct session *session, struct http3 *http3, enum entry entry, uint8_t kind,
                 const uint8_t *bytes, size_t length) {
    if (entry == DATAGRAMS) {
        session_receive(session, bytes, length);
    } else if (entry == HANDSHAKE_BYTES && session->failure == PENDING && length > 0) {
        if (ngtcp2_crypto_read_write_crypto_data(session->conn, kind % 3, bytes, length) != 0) {
            session->failure = TLS_ERROR;
        }
    } else if (entry == HTTP3_STREAMS) {
        /* The request's, or one of the server's own. */
        http3_receive(http3, kind % 4 == 0 ? 0 : 4 * (kind % 4) - 1, bytes, length, (kind & 4) != 0);
    } else if (entry == SEALED_BYTES) {
        static const uint8_t zeros[32];
        static uint8_t opened[UINT8_MAX];
        ngtcp2_crypto_aead_ctx keyed;
        const ngtcp2_crypto_aead *aead = &ngtcp2_conn_get_initial_crypto_ctx2(session->conn)->aead;
        ngtcp2_crypto_aead_ctx_decrypt_init(&keyed, aead, zeros, 12);
        if (ngtcp2_crypto_decrypt(opened, aead, &keyed, bytes, length, zeros, 12, zeros, 1) == 0) {
            abort();
        }
        ngtcp2_crypto_aead_ctx_free(&keyed);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t length) {
    uint8_t datagram[LARGEST_DATAGRAM];
    struct sample sample = {0};
    struct http3 http3;
    struct session *session = session_new(&settings, TO_TIME, PAGE_BYTES, &sample);
    http3_request(&http3, (struct http3_streams){0, 2, 6, 10}, "a.test", PAGE_BYTES, &sample);
    session_send(session, datagram);
    for (size_t at = 1; at + 2 <= length && at + 2 + input[at + 1] <= length; at += 2 + input[at + 1]) {
        uint8_t *piece = malloc(input[at + 1]);
        memcpy(piece, input + at + 2, input[at + 1]);
        feed(session, &http3, input[0] % ENTRIES, input[at], piece, input[at + 1]);
        free(piece);
    }
    while (session_send(session, datagram) > 0) {
    }
    /* No server can finish a handshake with keys that it has never seen, nor a page of another size. */
    if (session_outcome(session) == OK || (http3.outcome == OK && http3.body_bytes != PAGE_BYTES)) {
        abort();
    }
    nghttp3_conn_del(http3.conn);
    session_close(session, datagram, &(int64_t){0});
    return 0;
}
