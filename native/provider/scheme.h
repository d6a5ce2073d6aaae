/* A KEM or signature scheme that works on plain bytes: what liblwe, an adapter or a user supplies. */
#ifndef PQTESTBED_SCHEME_H
#define PQTESTBED_SCHEME_H

#include <stddef.h>
#include <stdint.h>

struct sizes {
    size_t public_key_bytes;
    size_t secret_key_bytes;
    size_t output_bytes; /* the ciphertext, or the longest signature */
    size_t shared_secret_bytes;
};

/* Each function gets `self` first, and returns 0 on success. A KEM has no sign or verify, and so on. */
struct scheme {
    struct sizes sizes;
    const void *self;
    int (*keygen)(const void *self, uint8_t *public_key, uint8_t *secret_key);
    int (*encaps)(const void *self, uint8_t *ciphertext, uint8_t *secret, const uint8_t *public_key);
    int (*decaps)(const void *self, uint8_t *secret, const uint8_t *ciphertext, const uint8_t *secret_key);
    int (*sign)(const void *self, uint8_t *signature, size_t *signature_bytes, const uint8_t *message,
                size_t message_bytes, const uint8_t *secret_key);
    int (*verify)(const void *self, const uint8_t *signature, size_t signature_bytes, const uint8_t *message,
                  size_t message_bytes, const uint8_t *public_key);
};

/* The one symbol that an adapter exports. It fills in the scheme that its source calls `name`, and returns 0
 * if it has one. */
typedef int adapter_open_fn(const char *name, struct scheme *scheme);
__attribute__((visibility("default"))) adapter_open_fn pqtestbed_adapter_open;

#endif
