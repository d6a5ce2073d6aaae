/* A running provider, and the tables of functions that it hands to OpenSSL. */
#ifndef PQTESTBED_CONTEXT_H
#define PQTESTBED_CONTEXT_H

#include "key.h"

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/params.h>

#define FUNCTION(id, function) {OSSL_FUNC_##id, (void (*)(void))(function)}

#define KEYMGMT_FUNCTIONS 20

/* What a running provider keeps for one row of its table. */
struct slot {
    struct recipe recipe; /* prepared at its first use, so that unused algorithms cost nothing */
    char names[128];      /* "name" or "name:OID" */
    OSSL_DISPATCH keymgmt[KEYMGMT_FUNCTIONS];
};

struct provider {
    struct table table;
    OSSL_LIB_CTX *library;
    CRYPTO_RWLOCK *lock; /* guards the recipes */
    struct slot *slots;
    OSSL_ALGORITHM *offers[OSSL_OP__HIGHEST + 1]; /* by operation */
};

/* NULL if the algorithm's code can't be loaded. */
const struct recipe *provider_recipe(struct provider *provider, size_t index);

int provider_get_capabilities(void *context, const char *capability, OSSL_CALLBACK *callback, void *argument);

/* Key management differs by algorithm in the two functions that make something from nothing. */
struct constructors {
    OSSL_FUNC_keymgmt_new_fn *new_key;
    OSSL_FUNC_keymgmt_gen_init_fn *new_generator;
};
extern const struct constructors constructors[MAX_ALGORITHMS];
void *keymgmt_new_key(void *provider, size_t index);
void *keymgmt_new_generator(void *provider, size_t index, int selection);
void keymgmt_fill_functions(OSSL_DISPATCH functions[KEYMGMT_FUNCTIONS], struct constructors own);

extern const OSSL_DISPATCH kem_functions[];
extern const OSSL_DISPATCH signature_functions[];
extern const OSSL_DISPATCH public_der_encoder[], public_pem_encoder[];
extern const OSSL_DISPATCH private_der_encoder[], private_pem_encoder[];
extern const OSSL_DISPATCH text_encoder[];
extern const OSSL_DISPATCH public_decoder[], private_decoder[];

#endif
