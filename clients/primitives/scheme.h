/* Finds an algorithm in OpenSSL by its name in pqtestbed, and makes its keys. */
#ifndef PRIMITIVES_SCHEME_H
#define PRIMITIVES_SCHEME_H

#include <openssl/evp.h>
#include <stdbool.h>

typedef enum { SCHEME_KEM, SCHEME_DIFFIE_HELLMAN, SCHEME_SIGNATURE } scheme_kind;

/* Its strings last until the next scheme_find. */
typedef struct {
    scheme_kind kind;
    const char *key_type;
    const char *group;  /* or NULL */
    const char *digest; /* or NULL, for a scheme that does its own hashing */
    size_t rsa_bits;    /* or 0 */
} scheme;

bool scheme_find(scheme *found, const char *name);

/* These give NULL on failure. */
EVP_PKEY *scheme_generate_key(const scheme *self);
EVP_PKEY *scheme_import_share(const scheme *self, const unsigned char *share, size_t share_bytes);

#endif
