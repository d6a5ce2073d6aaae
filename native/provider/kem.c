/* Encapsulation and decapsulation (provider-kem(7)). */
#include "context.h"

/* OpenSSL keeps the key alive for as long as the operation. */
struct operation {
    const struct key *key;
};

static void *new_operation(void *provider) {
    (void)provider;
    return OPENSSL_zalloc(sizeof(struct operation));
}

static void free_operation(void *operation) {
    OPENSSL_free(operation);
}

static int start(void *context, void *key, const OSSL_PARAM params[]) {
    struct operation *operation = context;
    (void)params;
    operation->key = key;
    return key != NULL;
}

/* A caller with no buffer is asking for its size. */
static bool fit(const uint8_t *buffer, size_t *length, size_t needed) {
    if (length == NULL) {
        return true;
    }
    if (buffer != NULL && *length < needed) {
        return FAIL("a buffer of %zu bytes is too small for %zu", *length, needed);
    }
    *length = needed;
    return true;
}

static int encapsulate(void *context, uint8_t *ciphertext, size_t *ciphertext_bytes, uint8_t *secret,
                       size_t *secret_bytes) {
    const struct key *key = ((struct operation *)context)->key;
    const struct recipe *recipe = key->recipe;
    const struct layout *in_ciphertext = &recipe->output;
    const struct layout *in_secret = &recipe->shared_secret;
    if (!fit(ciphertext, ciphertext_bytes, in_ciphertext->total_bytes) ||
        !fit(ciphertext == NULL ? NULL : secret, secret_bytes, in_secret->total_bytes)) {
        return 0;
    }
    if (ciphertext == NULL) {
        return 1;
    }
    if (secret == NULL || key->public_key == NULL) {
        return FAIL("%s: encapsulation needs a public key, and room for the secret", recipe->algorithm->name);
    }
    if ((is_hybrid(recipe) &&
         !recipe->classical.operations->encaps(&key->classical, ciphertext + in_ciphertext->classical_at,
                                               secret + in_secret->classical_at)) ||
        !recipe->post_quantum.operations->encaps(&key->post_quantum,
                                                 ciphertext + in_ciphertext->post_quantum_at,
                                                 secret + in_secret->post_quantum_at)) {
        OPENSSL_cleanse(secret, in_secret->total_bytes);
        return FAIL("%s: encapsulation failed", recipe->algorithm->name);
    }
    return 1;
}

static int decapsulate(void *context, uint8_t *secret, size_t *secret_bytes, const uint8_t *ciphertext,
                       size_t ciphertext_bytes) {
    const struct key *key = ((struct operation *)context)->key;
    const struct recipe *recipe = key->recipe;
    const struct layout *in_ciphertext = &recipe->output;
    const struct layout *in_secret = &recipe->shared_secret;
    if (!fit(secret, secret_bytes, in_secret->total_bytes)) {
        return 0;
    }
    if (secret == NULL) {
        return 1;
    }
    if (!key->has_secret) {
        return FAIL("%s: decapsulation needs a private key", recipe->algorithm->name);
    }
    if (ciphertext_bytes != in_ciphertext->total_bytes) {
        return FAIL("%s: the ciphertext has the wrong length", recipe->algorithm->name);
    }
    if ((is_hybrid(recipe) &&
         !recipe->classical.operations->decaps(&key->classical, secret + in_secret->classical_at,
                                               ciphertext + in_ciphertext->classical_at)) ||
        !recipe->post_quantum.operations->decaps(&key->post_quantum, secret + in_secret->post_quantum_at,
                                                 ciphertext + in_ciphertext->post_quantum_at)) {
        OPENSSL_cleanse(secret, in_secret->total_bytes);
        return FAIL("%s: decapsulation failed", recipe->algorithm->name);
    }
    return 1;
}

const OSSL_DISPATCH kem_functions[] = {
    FUNCTION(KEM_NEWCTX, new_operation),
    FUNCTION(KEM_FREECTX, free_operation),
    FUNCTION(KEM_ENCAPSULATE_INIT, start),
    FUNCTION(KEM_ENCAPSULATE, encapsulate),
    FUNCTION(KEM_DECAPSULATE_INIT, start),
    FUNCTION(KEM_DECAPSULATE, decapsulate),
    OSSL_DISPATCH_END,
};
