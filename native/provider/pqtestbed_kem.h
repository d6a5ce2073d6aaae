/* Makes an OpenSSL provider, with a TLS 1.3 group, of a KEM's three functions. Describe the KEM, write
 * PQTESTBED_KEM_PROVIDER(its description), and link a shared object with -lpqtestbed_kem. */
#ifndef PQTESTBED_KEM_H
#define PQTESTBED_KEM_H

#include <stddef.h>
#include <stdint.h>

struct pqtestbed_kem {
    const char *name; /* up to 48 letters, digits and underscores */
    /* 0xFEF0 to 0xFEFF are left free for you. A hybrid is offered, as p256_NAME or x25519_NAME, if it has a
     * code point. */
    uint16_t code_point;
    uint16_t p256_code_point;
    uint16_t x25519_code_point;
    size_t public_key_bytes;
    size_t secret_key_bytes;
    size_t ciphertext_bytes;
    size_t shared_secret_bytes;
    /* As in NIST's API. Each returns 0 on success. */
    int (*keygen)(uint8_t *public_key, uint8_t *secret_key);
    int (*encaps)(uint8_t *ciphertext, uint8_t *shared_secret, const uint8_t *public_key);
    int (*decaps)(uint8_t *shared_secret, const uint8_t *ciphertext, const uint8_t *secret_key);
};

/* OpenSSL's own types, named by their tags so that you need none of its headers. */
struct ossl_core_handle_st;
struct ossl_dispatch_st;

int pqtestbed_kem_provider_init(const struct pqtestbed_kem *kem, const struct ossl_core_handle_st *handle,
                                const struct ossl_dispatch_st *in, const struct ossl_dispatch_st **out,
                                void **context);

#define PQTESTBED_KEM_PROVIDER(kem)                                                                          \
    __attribute__((visibility("default"))) int OSSL_provider_init(                                           \
        const struct ossl_core_handle_st *handle, const struct ossl_dispatch_st *in,                         \
        const struct ossl_dispatch_st **out, void **context) {                                               \
        return pqtestbed_kem_provider_init(&(kem), handle, in, out, context);                                \
    }

#endif
