/* A key is one half or, in a hybrid, two. A half is either a scheme on plain bytes or one of OpenSSL's keys.
 * OpenSSL's keys stay objects from one operation to the next, since importing one can cost more than using
 * it. */
#ifndef PQTESTBED_HALF_H
#define PQTESTBED_HALF_H

#include "algorithm.h"

#include <openssl/evp.h>

struct bytes {
    const uint8_t *data;
    size_t length;
};

struct half;

/* Buffers have the sizes that the method gives. */
struct half_operations {
    bool (*generate)(struct half *half);
    bool (*check_public)(struct half *half); /* called once `public_key` is filled in */
    bool (*set_secret)(struct half *half, struct bytes secret);
    uint8_t *(*get_secret)(const struct half *half, size_t *length); /* for OPENSSL_clear_free */
    bool (*encaps)(const struct half *half, uint8_t *ciphertext, uint8_t *secret);
    bool (*decaps)(const struct half *half, uint8_t *secret, const uint8_t *ciphertext);
    bool (*sign)(const struct half *half, uint8_t *signature, size_t *length, struct bytes message);
    bool (*verify)(const struct half *half, struct bytes signature, struct bytes message);
};

/* What all halves of one kind share. With no operations and no sizes, it stands for an absent half. */
struct method {
    const struct half_operations *operations;
    struct scheme scheme; /* of one of OpenSSL's keys, only the sizes */
    const struct openssl_type *type;
    OSSL_LIB_CTX *library;
    const char *digest; /* what a classical signature hashes the message with */
};

struct half {
    const struct method *method;
    uint8_t *public_key;
    uint8_t *secret_key; /* of a scheme */
    EVP_PKEY *pkey;      /* of one of OpenSSL's keys */
};

extern const struct half_operations scheme_operations;

/* Fills in the method for a name such as "p256" or "ML-KEM-768". */
bool openssl_method(struct method *method, const char *name, enum kind kind, OSSL_LIB_CTX *library);

#endif
