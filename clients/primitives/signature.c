#include <openssl/err.h>
#include <openssl/x509.h>
#include <string.h>

#include "measurement.h"

/* What a TLS 1.3 server signs with a SHA-384 cipher suite: padding, a label and the transcript's hash. */
enum { MESSAGE_BYTES = 64 + 34 + 48 };

typedef struct {
    unsigned char message[MESSAGE_BYTES];
    unsigned char *signature;
    size_t signature_bytes;
} signed_message;

typedef struct {
    const scheme *algorithm;
    EVP_PKEY *key;
    signed_message results[KEPT_RESULTS];
    size_t kept;
    size_t longest_bytes;
} signer;

static bool generate_key(void *state, size_t round) {
    signer *self = state;
    (void)round;
    EVP_PKEY_free(self->key);
    self->key = scheme_generate_key(self->algorithm);
    return self->key != NULL;
}

static bool sign(void *state, size_t round) {
    signer *self = state;
    signed_message *result = &self->results[round % KEPT_RESULTS];
    /* A new message each time: how long a deterministic scheme takes to sign depends on it. */
    memcpy(result->message, &round, sizeof round);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok =
        context &&
        EVP_DigestSignInit_ex(context, NULL, self->algorithm->digest, NULL, NULL, self->key, NULL) > 0 &&
        EVP_DigestSign(context, NULL, &result->signature_bytes, result->message, MESSAGE_BYTES) > 0;
    OPENSSL_free(result->signature);
    result->signature = ok ? OPENSSL_malloc(result->signature_bytes) : NULL;
    ok = result->signature && EVP_DigestSign(context, result->signature, &result->signature_bytes,
                                             result->message, MESSAGE_BYTES) > 0;
    EVP_MD_CTX_free(context);
    if (ok && result->signature_bytes > self->longest_bytes) {
        self->longest_bytes = result->signature_bytes;
    }
    return ok;
}

static bool verify(void *state, size_t round) {
    const signer *self = state;
    const signed_message *claim = &self->results[round % self->kept];
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok =
        context &&
        EVP_DigestVerifyInit_ex(context, NULL, self->algorithm->digest, NULL, NULL, self->key, NULL) > 0 &&
        EVP_DigestVerify(context, claim->signature, claim->signature_bytes, claim->message, MESSAGE_BYTES) ==
            1;
    EVP_MD_CTX_free(context);
    return ok;
}

/* The size of the key inside a certificate; 0 if its provider cannot put it in one. */
static size_t public_key_bytes(EVP_PKEY *key) {
    X509_PUBKEY *encoded = NULL;
    const unsigned char *data = NULL;
    int bytes = 0;
    if (X509_PUBKEY_set(&encoded, key)) {
        X509_PUBKEY_get0_param(NULL, &data, &bytes, NULL, encoded);
    }
    X509_PUBKEY_free(encoded);
    return (size_t)bytes;
}

static const char *time_operations(signer *self, measurement *result, uint64_t duration_ns) {
    if (!stopwatch_time(&result->timings[0], "keygen", generate_key, self, duration_ns)) {
        return "key generation failed";
    }
    if (!stopwatch_time(&result->timings[1], "sign", sign, self, duration_ns)) {
        return "signing failed";
    }
    self->kept = stopwatch_kept(&result->timings[1]);
    if (!stopwatch_time(&result->timings[2], "verify", verify, self, duration_ns)) {
        return "a true signature was refused";
    }
    self->results[0].message[MESSAGE_BYTES - 1]++;
    if (verify(self, 0)) {
        return "a signature was accepted for another message";
    }
    result->public_key_bytes = public_key_bytes(self->key);
    result->output_bytes = self->longest_bytes;
    ERR_clear_error();
    return NULL;
}

const char *measure_signature(measurement *result, const scheme *algorithm, uint64_t duration_ns) {
    signer self = {.algorithm = algorithm};
    const char *failure = time_operations(&self, result, duration_ns);
    for (size_t i = 0; i < KEPT_RESULTS; i++) {
        OPENSSL_free(self.results[i].signature);
    }
    EVP_PKEY_free(self.key);
    return failure;
}
