/* The adapter for one key exchange of 2017's liboqs. Its three moves, Alice0, Bob and Alice1, are a KEM's
 * three operations. They allocate their results, and return 1 on success. */
#include "scheme.h"

#include <openssl/crypto.h>
#include <oqs/kex.h>
#include <oqs/rand_urandom_chacha20.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* This API states no sizes, so they are ours, and every message is checked against them. */
#if defined(IS_RLWE_BCNS15)
#include <oqs/kex_rlwe_bcns15.h>
#define NEW_EXCHANGE(random) OQS_KEX_rlwe_bcns15_new(random)
static const struct sizes sizes = {4096, 4096, 4224, 128};
#elif defined(IS_RLWE_NEWHOPE)
#include <oqs/kex_rlwe_newhope.h>
#define NEW_EXCHANGE(random) OQS_KEX_rlwe_newhope_new(random)
static const struct sizes sizes = {1824, 2048, 2048, 32};
#elif defined(IS_SIDH_CLN16)
#include <oqs/kex_sidh_cln16.h>
#define NEW_EXCHANGE(random) OQS_KEX_sidh_cln16_new(random, "p751")
static const struct sizes sizes = {576, 48, 576, 192};
#else
#include <oqs/kex_ntru.h>
#define NEW_EXCHANGE(random) OQS_KEX_ntru_new(random)
static const struct sizes sizes = {1027, 1120, 1022, 32};
#endif

/* NTRU's secret points to its bytes; the others' secrets are their bytes. */
struct indirect_secret {
    uint16_t length;
    const uint8_t *bytes;
};

static bool secret_is_indirect(void) {
    return strcmp(NAME, "ntru") == 0;
}

/* Each operation seeds a generator of its own, which makes it safe in threads and after a fork. */
static OQS_KEX *begin(void) {
    OQS_RAND *random = OQS_RAND_urandom_chacha20_new();
    OQS_KEX *exchange = random == NULL ? NULL : NEW_EXCHANGE(random);
    if (exchange == NULL) {
        OQS_RAND_free(random);
    }
    return exchange;
}

static int end(OQS_KEX *exchange, bool done) {
    if (exchange != NULL) {
        OQS_RAND *random = exchange->rand;
        exchange->free(exchange);
        OQS_RAND_free(random);
    }
    return done ? 0 : -1;
}

struct result {
    uint8_t *data;
    size_t length;
};

/* Moves a result to `out`, if it has the expected length. */
static bool take(uint8_t *out, size_t expected, struct result result) {
    bool fits = result.data != NULL && result.length == expected;
    if (fits) {
        memcpy(out, result.data, expected);
        OPENSSL_cleanse(result.data, expected);
    }
    free(result.data);
    return fits;
}

static bool take_secret_key(OQS_KEX *exchange, uint8_t *out, void *secret) {
    struct indirect_secret key = {(uint16_t)sizes.secret_key_bytes, secret};
    if (secret_is_indirect()) {
        memcpy(&key, secret, sizeof key);
    }
    bool fits = key.length == sizes.secret_key_bytes;
    if (fits) {
        memcpy(out, key.bytes, key.length);
    }
    exchange->alice_priv_free(exchange, secret);
    return fits;
}

static int keygen(const void *self, uint8_t *public_key, uint8_t *secret_key) {
    (void)self;
    OQS_KEX *exchange = begin();
    void *secret = NULL;
    struct result message = {0};
    bool done = exchange != NULL &&
                exchange->alice_0(exchange, &secret, &message.data, &message.length) == 1 &&
                take_secret_key(exchange, secret_key, secret);
    done &= take(public_key, sizes.public_key_bytes, message);
    return end(exchange, done);
}

static int encaps(const void *self, uint8_t *ciphertext, uint8_t *secret, const uint8_t *public_key) {
    (void)self;
    OQS_KEX *exchange = begin();
    struct result message = {0};
    struct result key = {0};
    bool done = exchange != NULL && exchange->bob(exchange, public_key, sizes.public_key_bytes, &message.data,
                                                  &message.length, &key.data, &key.length) == 1;
    done &= take(ciphertext, sizes.output_bytes, message);
    done &= take(secret, sizes.shared_secret_bytes, key);
    return end(exchange, done);
}

static int decaps(const void *self, uint8_t *secret, const uint8_t *ciphertext, const uint8_t *secret_key) {
    (void)self;
    OQS_KEX *exchange = begin();
    const struct indirect_secret indirect = {(uint16_t)sizes.secret_key_bytes, secret_key};
    const void *own = secret_is_indirect() ? (const void *)&indirect : secret_key;
    struct result key = {0};
    bool done = exchange != NULL &&
                exchange->alice_1(exchange, own, ciphertext, sizes.output_bytes, &key.data, &key.length) == 1;
    done &= take(secret, sizes.shared_secret_bytes, key);
    return end(exchange, done);
}

int pqtestbed_adapter_open(const char *name, struct scheme *scheme) {
    *scheme = (struct scheme){.sizes = sizes, .keygen = keygen, .encaps = encaps, .decaps = decaps};
    return strcmp(name, NAME);
}
