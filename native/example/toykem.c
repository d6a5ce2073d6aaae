/* A KEM of your own as a TLS group. This one is Diffie-Hellman modulo a 31-bit prime, which hides nothing:
 * put your three functions in its place. */
#include <pqtestbed_kem.h>
#include <string.h>
#include <sys/random.h>

#define PRIME 2147483647U
#define GENERATOR 7U
#define BYTES sizeof(uint32_t)

static uint32_t load(const uint8_t *bytes) {
    uint32_t value;
    memcpy(&value, bytes, BYTES);
    return value;
}

static void power(uint8_t *out, uint64_t base, uint32_t exponent) {
    uint32_t result = 1;
    for (base %= PRIME; exponent != 0; exponent >>= 1, base = base * base % PRIME) {
        result = exponent & 1 ? (uint32_t)(result * base % PRIME) : result;
    }
    memcpy(out, &result, BYTES);
}

static int keygen(uint8_t *public_key, uint8_t *secret_key) {
    if (getrandom(secret_key, BYTES, 0) != BYTES) {
        return -1;
    }
    power(public_key, GENERATOR, load(secret_key));
    return 0;
}

static int decaps(uint8_t *shared_secret, const uint8_t *ciphertext, const uint8_t *secret_key) {
    power(shared_secret, load(ciphertext), load(secret_key));
    return 0;
}

static int encaps(uint8_t *ciphertext, uint8_t *shared_secret, const uint8_t *public_key) {
    uint8_t secret_key[BYTES];
    return keygen(ciphertext, secret_key) || decaps(shared_secret, public_key, secret_key);
}

static const struct pqtestbed_kem toykem = {
    .name = "toykem",
    .code_point = 0xFEF0,
    .p256_code_point = 0xFEF1,
    .public_key_bytes = BYTES,
    .secret_key_bytes = BYTES,
    .ciphertext_bytes = BYTES,
    .shared_secret_bytes = BYTES,
    .keygen = keygen,
    .encaps = encaps,
    .decaps = decaps,
};

PQTESTBED_KEM_PROVIDER(toykem)
