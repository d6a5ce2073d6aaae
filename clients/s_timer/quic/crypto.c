#include "crypto.h"

#include "core/loop.h"
#include "protection.h"

#include <openssl/core_dispatch.h>
#include <shared.h>
#include <string.h>

static int send_bytes(SSL *ssl, const unsigned char *bytes, size_t length, size_t *taken, void *argument) {
    (void)ssl;
    struct crypto *crypto = argument;
    *taken = length;
    flights_add(crypto->flights, true, crypto->write_level == NGTCP2_ENCRYPTION_LEVEL_INITIAL, length);
    if (crypto->copy != NULL) {
        BIO_write(crypto->copy, bytes, (int)length);
    }
    return ngtcp2_conn_submit_crypto_data(crypto->conn, crypto->write_level, bytes, length) == 0;
}

static int lend_bytes(SSL *ssl, const unsigned char **bytes, size_t *length, void *argument) {
    (void)ssl;
    const struct crypto *crypto = argument;
    *bytes = crypto->unread;
    *length = crypto->unread_bytes;
    return 1;
}

static int release_bytes(SSL *ssl, size_t length, void *argument) {
    (void)ssl;
    struct crypto *crypto = argument;
    if (length > 0 && length <= crypto->unread_bytes) {
        crypto->unread += length;
        crypto->unread_bytes -= length;
    }
    return 1;
}

static int install_key(SSL *ssl, uint32_t protection_level, int is_for_writing, const unsigned char *secret,
                       size_t length, void *argument) {
    (void)ssl;
    struct crypto *crypto = argument;
    ngtcp2_encryption_level level = protection_level == OSSL_RECORD_PROTECTION_LEVEL_HANDSHAKE
                                        ? NGTCP2_ENCRYPTION_LEVEL_HANDSHAKE
                                        : NGTCP2_ENCRYPTION_LEVEL_1RTT;
    *(is_for_writing ? &crypto->write_level : &crypto->read_level) = level;
    return (is_for_writing ? ngtcp2_crypto_derive_and_install_tx_key
                           : ngtcp2_crypto_derive_and_install_rx_key)(crypto->conn, NULL, NULL, NULL, level,
                                                                      secret, length) == 0;
}

static int take_parameters(SSL *ssl, const unsigned char *bytes, size_t length, void *argument) {
    (void)ssl;
    struct crypto *crypto = argument;
    int error = ngtcp2_conn_decode_and_set_remote_transport_params(crypto->conn, bytes, length);
    ngtcp2_conn_set_tls_error(crypto->conn, error);
    crypto->has_parameters = error == 0;
    return crypto->has_parameters;
}

static int note_alert(SSL *ssl, unsigned char alert, void *argument) {
    (void)ssl;
    ngtcp2_conn_set_tls_alert(((struct crypto *)argument)->conn, alert);
    return 1;
}

void crypto_init(struct crypto *crypto, ngtcp2_conn *conn, struct suite *suite, bool for_ticket,
                 struct flights *flights) {
    static const unsigned char protocols[] = "\x02h3";
    static const OSSL_DISPATCH callbacks[] = {
        {OSSL_FUNC_SSL_QUIC_TLS_CRYPTO_SEND, (void (*)(void))send_bytes},
        {OSSL_FUNC_SSL_QUIC_TLS_CRYPTO_RECV_RCD, (void (*)(void))lend_bytes},
        {OSSL_FUNC_SSL_QUIC_TLS_CRYPTO_RELEASE_RCD, (void (*)(void))release_bytes},
        {OSSL_FUNC_SSL_QUIC_TLS_YIELD_SECRET, (void (*)(void))install_key},
        {OSSL_FUNC_SSL_QUIC_TLS_GOT_TRANSPORT_PARAMS, (void (*)(void))take_parameters},
        {OSSL_FUNC_SSL_QUIC_TLS_ALERT, (void (*)(void))note_alert},
        OSSL_DISPATCH_END,
    };
    *crypto = (struct crypto){.conn = conn,
                              .flights = flights,
                              .read_level = NGTCP2_ENCRYPTION_LEVEL_INITIAL,
                              .write_level = NGTCP2_ENCRYPTION_LEVEL_INITIAL};
    handshake_init(&crypto->tls, suite, for_ticket);
    if (SSL_set_quic_tls_cbs(crypto->tls.ssl, callbacks, crypto) != 1 ||
        SSL_set_alpn_protos(crypto->tls.ssl, protocols, sizeof protocols - 1) != 0) {
        die_of_input("could not prepare a QUIC connection", openssl_reason());
    }
    ngtcp2_conn_set_tls_native_handle(conn, crypto);
}

/* The rest is what ngtcp2's crypto/shared.c asks of a TLS library. Its `handle` is a `struct crypto`. */

ngtcp2_crypto_ctx *ngtcp2_crypto_ctx_tls(ngtcp2_crypto_ctx *context, void *handle) {
    const SSL_CIPHER *cipher = SSL_get_current_cipher(((struct crypto *)handle)->tls.ssl);
    return cipher != NULL ? protection_for(context, SSL_CIPHER_get_id(cipher)) : NULL;
}

ngtcp2_crypto_ctx *ngtcp2_crypto_ctx_tls_early(ngtcp2_crypto_ctx *context, void *handle) {
    (void)context, (void)handle;
    return NULL;
}

int ngtcp2_crypto_set_local_transport_params(void *handle, const uint8_t *bytes, size_t length) {
    struct crypto *crypto = handle;
    if (length > sizeof crypto->parameters) {
        return -1;
    }
    memcpy(crypto->parameters, bytes, length);
    return SSL_set_quic_tls_transport_params(crypto->tls.ssl, crypto->parameters, length) == 1 ? 0 : -1;
}

int ngtcp2_crypto_set_remote_transport_params(ngtcp2_conn *conn, void *handle) {
    (void)conn;
    return ((const struct crypto *)handle)->has_parameters ? 0 : -1;
}

int ngtcp2_crypto_read_write_crypto_data(ngtcp2_conn *conn, ngtcp2_encryption_level level,
                                         const uint8_t *bytes, size_t length) {
    struct crypto *crypto = ngtcp2_conn_get_tls_native_handle2(conn);
    SSL *ssl = crypto->tls.ssl;
    if (length > 0 && level != crypto->read_level) {
        return -1;
    }
    bool was_complete = ngtcp2_conn_get_handshake_completed2(conn);
    if (length > 0 && !was_complete) {
        flights_add(crypto->flights, false, level == NGTCP2_ENCRYPTION_LEVEL_INITIAL, length);
    }
    crypto->unread = bytes;
    crypto->unread_bytes = length;
    /* After the handshake, a read is what takes in a ticket. */
    int result = was_complete ? SSL_read(ssl, &(char){0}, 1) : SSL_do_handshake(ssl);
    if (result == 1 && !was_complete) {
        ngtcp2_conn_tls_handshake_completed(conn);
    }
    /* The bytes are ngtcp2's. If OpenSSL has left any, it must not be called again. */
    bool is_well =
        (result == 1 || SSL_get_error(ssl, result) == SSL_ERROR_WANT_READ) && crypto->unread_bytes == 0;
    crypto->unread_bytes = 0;
    return is_well ? 0 : -1;
}
