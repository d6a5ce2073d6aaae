/* Every operation goes from bytes to bytes, as in a handshake. Leaving out the import of a share would
 * flatter some schemes: OpenSSL's ML-KEM expands its matrix there. */
#include <string.h>

#include "measurement.h"

enum { MOST_SECRET_BYTES = 1024 };

typedef struct {
    unsigned char *data;
    size_t bytes;
} share;

typedef struct {
    unsigned char data[MOST_SECRET_BYTES];
    size_t bytes;
} secret;

typedef struct {
    const scheme *algorithm;
    EVP_PKEY *client_key;
    share client_share;
    share server_shares[KEPT_RESULTS];
    secret server_secrets[KEPT_RESULTS];
    size_t kept;
    bool secrets_differ;
} exchange;

static bool export_share(share *result, EVP_PKEY *key) {
    OPENSSL_free(result->data);
    result->data = NULL;
    result->bytes = key ? EVP_PKEY_get1_encoded_public_key(key, &result->data) : 0;
    return result->bytes > 0;
}

static bool agrees_with_server(exchange *self, size_t place, const secret *ours) {
    const secret *theirs = &self->server_secrets[place];
    self->secrets_differ = ours->bytes != theirs->bytes || memcmp(ours->data, theirs->data, ours->bytes) != 0;
    return !self->secrets_differ;
}

static bool generate_key(void *state, size_t round) {
    exchange *self = state;
    (void)round;
    EVP_PKEY_free(self->client_key);
    self->client_key = scheme_generate_key(self->algorithm);
    return export_share(&self->client_share, self->client_key);
}

static bool encapsulate(void *state, size_t round) {
    exchange *self = state;
    share *ciphertext = &self->server_shares[round % KEPT_RESULTS];
    secret *result = &self->server_secrets[round % KEPT_RESULTS];
    EVP_PKEY *peer = scheme_import_share(self->algorithm, self->client_share.data, self->client_share.bytes);
    EVP_PKEY_CTX *context = peer ? EVP_PKEY_CTX_new_from_pkey(NULL, peer, NULL) : NULL;
    bool ok = context && EVP_PKEY_encapsulate_init(context, NULL) > 0 &&
              EVP_PKEY_encapsulate(context, NULL, &ciphertext->bytes, NULL, &result->bytes) > 0 &&
              result->bytes <= MOST_SECRET_BYTES;
    OPENSSL_free(ciphertext->data);
    ciphertext->data = ok ? OPENSSL_malloc(ciphertext->bytes) : NULL;
    ok = ciphertext->data && EVP_PKEY_encapsulate(context, ciphertext->data, &ciphertext->bytes, result->data,
                                                  &result->bytes) > 0;
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(peer);
    return ok;
}

static bool decapsulate(void *state, size_t round) {
    exchange *self = state;
    const share *ciphertext = &self->server_shares[round % self->kept];
    secret result = {.bytes = self->server_secrets[round % self->kept].bytes};
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, self->client_key, NULL);
    bool ok =
        context && EVP_PKEY_decapsulate_init(context, NULL) > 0 &&
        EVP_PKEY_decapsulate(context, result.data, &result.bytes, ciphertext->data, ciphertext->bytes) > 0;
    EVP_PKEY_CTX_free(context);
    return ok && agrees_with_server(self, round % self->kept, &result);
}

static bool derive_secret(secret *result, const scheme *algorithm, EVP_PKEY *own, const share *peer_share) {
    EVP_PKEY *peer = scheme_import_share(algorithm, peer_share->data, peer_share->bytes);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, own, NULL);
    result->bytes = MOST_SECRET_BYTES;
    bool ok = peer && context && EVP_PKEY_derive_init(context) > 0 &&
              EVP_PKEY_derive_set_peer(context, peer) > 0 &&
              EVP_PKEY_derive(context, result->data, &result->bytes) > 0;
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(peer);
    return ok;
}

static bool derive(void *state, size_t round) {
    exchange *self = state;
    secret result;
    return derive_secret(&result, self->algorithm, self->client_key,
                         &self->server_shares[round % self->kept]) &&
           agrees_with_server(self, round % self->kept, &result);
}

/* The server does the same two operations as the client, so they are timed only once. */
static const char *time_diffie_hellman(exchange *self, timing *timings, uint64_t duration_ns) {
    for (self->kept = 0; self->kept < KEPT_RESULTS; self->kept++) {
        EVP_PKEY *key = scheme_generate_key(self->algorithm);
        bool ok = export_share(&self->server_shares[self->kept], key) &&
                  derive_secret(&self->server_secrets[self->kept], self->algorithm, key, &self->client_share);
        EVP_PKEY_free(key);
        if (!ok) {
            return "derivation failed";
        }
    }
    return stopwatch_time(&timings[1], "derive", derive, self, duration_ns) ? NULL : "derivation failed";
}

static const char *time_kem(exchange *self, timing *timings, uint64_t duration_ns) {
    if (!stopwatch_time(&timings[1], "encapsulate", encapsulate, self, duration_ns)) {
        return "encapsulation failed";
    }
    self->kept = stopwatch_kept(&timings[1]);
    if (!stopwatch_time(&timings[2], "decapsulate", decapsulate, self, duration_ns)) {
        return "decapsulation failed";
    }
    return NULL;
}

const char *measure_key_exchange(measurement *result, const scheme *algorithm, uint64_t duration_ns) {
    exchange self = {.algorithm = algorithm};
    const char *failure = "key generation failed";
    if (stopwatch_time(&result->timings[0], "keygen", generate_key, &self, duration_ns)) {
        failure = algorithm->kind == SCHEME_KEM ? time_kem(&self, result->timings, duration_ns)
                                                : time_diffie_hellman(&self, result->timings, duration_ns);
    }
    result->public_key_bytes = self.client_share.bytes;
    result->output_bytes = self.server_shares[0].bytes;
    for (size_t i = 0; i < KEPT_RESULTS; i++) {
        OPENSSL_free(self.server_shares[i].data);
    }
    OPENSSL_free(self.client_share.data);
    EVP_PKEY_free(self.client_key);
    return self.secrets_differ ? "the two sides got different secrets" : failure;
}
