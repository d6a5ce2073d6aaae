/* One row of a provider's table. */
#ifndef PQTESTBED_ALGORITHM_H
#define PQTESTBED_ALGORITHM_H

#include "scheme.h"

#include <openssl/core.h>
#include <openssl/err.h>
#include <stdbool.h>

/* Puts the reason on OpenSSL's error queue. Its value is false, to be returned. */
#define FAIL(...) (ERR_raise_data(ERR_LIB_PROV, ERR_R_OPERATION_FAIL, __VA_ARGS__), false)

#define MAX_ALGORITHMS 500

enum kind { KIND_KEX, KIND_SIG };

struct algorithm {
    const char *name;
    /* Finds the post-quantum scheme, when it is first used. NULL if that is one of OpenSSL's. */
    bool (*open)(const struct algorithm *algorithm, struct scheme *scheme);
    const char *source_name; /* what its source calls it */
    const char *library;     /* its adapter, if it has one */
    const char *classical;   /* a hybrid's other half, such as "p256" */
    const char *oid;
    enum kind kind;
    unsigned code_point; /* 0 if TLS has no room for it */
    unsigned level;
    unsigned security_bits;
};

/* OpenSSL implements it whole, and only lacks its code point. */
static inline bool is_openssls_own(const struct algorithm *algorithm) {
    return algorithm->open == NULL && algorithm->classical == NULL;
}

struct table {
    const char *provider_name;
    const struct algorithm *algorithms;
    size_t count;
};

/* The body of OSSL_provider_init for a provider of `table`, whose rows must outlive it. */
int provider_start(struct table table, const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in,
                   const OSSL_DISPATCH **out, void **context);

#endif
