/* A half that is a scheme on plain bytes. */
#include "half.h"

#include <string.h>

static bool generate(struct half *half) {
    const struct scheme *scheme = &half->method->scheme;
    half->secret_key = OPENSSL_zalloc(scheme->sizes.secret_key_bytes);
    return half->secret_key != NULL && scheme->keygen(scheme->self, half->public_key, half->secret_key) == 0;
}

static bool check_public(struct half *half) {
    (void)half; /* these schemes take any bytes of the right length */
    return true;
}

static bool set_secret(struct half *half, struct bytes secret) {
    if (secret.length != half->method->scheme.sizes.secret_key_bytes) {
        return false;
    }
    half->secret_key = OPENSSL_memdup(secret.data, secret.length);
    return half->secret_key != NULL;
}

static uint8_t *get_secret(const struct half *half, size_t *length) {
    *length = half->method->scheme.sizes.secret_key_bytes;
    return OPENSSL_memdup(half->secret_key, *length);
}

static bool encaps(const struct half *half, uint8_t *ciphertext, uint8_t *secret) {
    const struct scheme *scheme = &half->method->scheme;
    return scheme->encaps(scheme->self, ciphertext, secret, half->public_key) == 0;
}

static bool decaps(const struct half *half, uint8_t *secret, const uint8_t *ciphertext) {
    const struct scheme *scheme = &half->method->scheme;
    return scheme->decaps(scheme->self, secret, ciphertext, half->secret_key) == 0;
}

static bool sign(const struct half *half, uint8_t *signature, size_t *length, struct bytes message) {
    const struct scheme *scheme = &half->method->scheme;
    *length = scheme->sizes.output_bytes;
    return scheme->sign(scheme->self, signature, length, message.data, message.length, half->secret_key) == 0;
}

/* Some schemes read a signature of full length whatever they are told, so they get a buffer of that size. */
static bool verify(const struct half *half, struct bytes signature, struct bytes message) {
    const struct scheme *scheme = &half->method->scheme;
    if (signature.length == 0 || signature.length > scheme->sizes.output_bytes) {
        return false;
    }
    uint8_t *padded = OPENSSL_zalloc(scheme->sizes.output_bytes);
    if (padded == NULL) {
        return false;
    }
    memcpy(padded, signature.data, signature.length);
    int status = scheme->verify(scheme->self, padded, signature.length, message.data, message.length,
                                half->public_key);
    OPENSSL_free(padded);
    return status == 0;
}

const struct half_operations scheme_operations = {
    generate, check_public, set_secret, get_secret, encaps, decaps, sign, verify,
};
