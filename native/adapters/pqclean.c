/* The adapter for one scheme of PQClean. NAME is the scheme, and NAMESPACE starts each of its symbols. */
#include "random.h"
#include "scheme.h"

#include <api.h>
#include <randombytes.h>
#include <string.h>

#define PASTE(first, second) first##second
#define JOIN(first, second) PASTE(first, second)
#define API(symbol) JOIN(NAMESPACE, symbol)

int randombytes(uint8_t *buf, size_t xlen) {
    fill_randomly(buf, xlen);
    return 0;
}

#ifdef IS_KEM

static int keygen(const void *self, uint8_t *public_key, uint8_t *secret_key) {
    (void)self;
    return API(crypto_kem_keypair)(public_key, secret_key);
}

static int encaps(const void *self, uint8_t *ciphertext, uint8_t *secret, const uint8_t *public_key) {
    (void)self;
    return API(crypto_kem_enc)(ciphertext, secret, public_key);
}

static int decaps(const void *self, uint8_t *secret, const uint8_t *ciphertext, const uint8_t *secret_key) {
    (void)self;
    return API(crypto_kem_dec)(secret, ciphertext, secret_key);
}

static const struct scheme built = {
    .sizes = {API(CRYPTO_PUBLICKEYBYTES), API(CRYPTO_SECRETKEYBYTES), API(CRYPTO_CIPHERTEXTBYTES),
              API(CRYPTO_BYTES)},
    .keygen = keygen,
    .encaps = encaps,
    .decaps = decaps,
};

#else

static int keygen(const void *self, uint8_t *public_key, uint8_t *secret_key) {
    (void)self;
    return API(crypto_sign_keypair)(public_key, secret_key);
}

static int sign(const void *self, uint8_t *signature, size_t *signature_bytes, const uint8_t *message,
                size_t message_bytes, const uint8_t *secret_key) {
    (void)self;
    return API(crypto_sign_signature)(signature, signature_bytes, message, message_bytes, secret_key);
}

static int verify(const void *self, const uint8_t *signature, size_t signature_bytes, const uint8_t *message,
                  size_t message_bytes, const uint8_t *public_key) {
    (void)self;
    return API(crypto_sign_verify)(signature, signature_bytes, message, message_bytes, public_key);
}

static const struct scheme built = {
    .sizes = {API(CRYPTO_PUBLICKEYBYTES), API(CRYPTO_SECRETKEYBYTES), API(CRYPTO_BYTES), 0},
    .keygen = keygen,
    .sign = sign,
    .verify = verify,
};

#endif

int pqtestbed_adapter_open(const char *name, struct scheme *scheme) {
    *scheme = built;
    return strcmp(name, NAME);
}
