/* Signing and verifying whole messages (provider-signature(7)). */
#include "context.h"

#include <openssl/x509.h>

/* OpenSSL keeps the key alive for as long as the operation. */
struct operation {
    const struct key *key;
};

static void *new_operation(void *provider, const char *properties) {
    (void)provider, (void)properties;
    return OPENSSL_zalloc(sizeof(struct operation));
}

static void free_operation(void *operation) {
    OPENSSL_free(operation);
}

/* Without a key, OpenSSL means the one of the last time. */
static int start(void *context, void *key, const OSSL_PARAM params[]) {
    struct operation *operation = context;
    (void)params;
    if (key != NULL) {
        operation->key = key;
    }
    return operation->key != NULL;
}

static int start_with_digest(void *context, const char *digest, void *key, const OSSL_PARAM params[]) {
    if (digest != NULL && digest[0] != '\0') {
        return FAIL("this algorithm hashes for itself, and cannot use %s", digest);
    }
    return start(context, key, params);
}

static bool sign_halves(const struct key *key, uint8_t *signature, size_t *length, struct bytes message) {
    const struct recipe *recipe = key->recipe;
    size_t post_quantum_at = 0;
    if (is_hybrid(recipe)) {
        if (!recipe->classical.operations->sign(&key->classical, signature + LENGTH_PREFIX_BYTES, length,
                                                message)) {
            return false;
        }
        write_length_prefix(signature, *length);
        post_quantum_at = LENGTH_PREFIX_BYTES + *length;
    }
    if (!recipe->post_quantum.operations->sign(&key->post_quantum, signature + post_quantum_at, length,
                                               message)) {
        return false;
    }
    *length += post_quantum_at;
    return true;
}

static int sign(void *context, uint8_t *signature, size_t *length, size_t room, const uint8_t *message,
                size_t message_bytes) {
    const struct key *key = ((struct operation *)context)->key;
    const struct recipe *recipe = key->recipe;
    if (signature == NULL) {
        *length = recipe->output.total_bytes;
        return 1;
    }
    if (room < recipe->output.total_bytes) {
        return FAIL("a buffer of %zu bytes is too small for %zu", room, recipe->output.total_bytes);
    }
    if (!key->has_secret) {
        return FAIL("%s: signing needs a private key", recipe->algorithm->name);
    }
    if (!sign_halves(key, signature, length, (struct bytes){message, message_bytes})) {
        return FAIL("%s: signing failed", recipe->algorithm->name);
    }
    return 1;
}

static int verify(void *context, const uint8_t *signature, size_t length, const uint8_t *data,
                  size_t data_bytes) {
    const struct key *key = ((struct operation *)context)->key;
    const struct recipe *recipe = key->recipe;
    struct bytes message = {data, data_bytes};
    struct bytes rest = {signature, length};
    struct bytes classical;
    if (key->public_key == NULL) {
        return FAIL("%s: verifying needs a public key", recipe->algorithm->name);
    }
    if (is_hybrid(recipe) && (!take_classical_part(&rest, &classical) ||
                              !recipe->classical.operations->verify(&key->classical, classical, message))) {
        return 0;
    }
    return recipe->post_quantum.operations->verify(&key->post_quantum, rest, message);
}

/* X.509 asks for the AlgorithmIdentifier to put beside the signature. */
static int get_params(void *context, OSSL_PARAM params[]) {
    const struct key *key = ((struct operation *)context)->key;
    OSSL_PARAM *param = OSSL_PARAM_locate(params, OSSL_SIGNATURE_PARAM_ALGORITHM_ID);
    if (param == NULL) {
        return 1;
    }
    X509_ALGOR *identifier = X509_ALGOR_new();
    uint8_t *der = NULL;
    int length = 0;
    if (key != NULL && identifier != NULL &&
        X509_ALGOR_set0(identifier, OBJ_txt2obj(key->recipe->algorithm->oid, 1), V_ASN1_UNDEF, NULL)) {
        length = i2d_X509_ALGOR(identifier, &der);
    }
    int done = length > 0 && OSSL_PARAM_set_octet_string(param, der, (size_t)length);
    OPENSSL_free(der);
    X509_ALGOR_free(identifier);
    return done;
}

static const OSSL_PARAM *gettable_params(void *context, void *provider) {
    static const OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_SIGNATURE_PARAM_ALGORITHM_ID, NULL, 0),
                                        OSSL_PARAM_END};
    (void)context, (void)provider;
    return params;
}

const OSSL_DISPATCH signature_functions[] = {
    FUNCTION(SIGNATURE_NEWCTX, new_operation),
    FUNCTION(SIGNATURE_FREECTX, free_operation),
    FUNCTION(SIGNATURE_SIGN_INIT, start),
    FUNCTION(SIGNATURE_SIGN_MESSAGE_INIT, start),
    FUNCTION(SIGNATURE_SIGN, sign),
    FUNCTION(SIGNATURE_VERIFY_INIT, start),
    FUNCTION(SIGNATURE_VERIFY_MESSAGE_INIT, start),
    FUNCTION(SIGNATURE_VERIFY, verify),
    FUNCTION(SIGNATURE_DIGEST_SIGN_INIT, start_with_digest),
    FUNCTION(SIGNATURE_DIGEST_SIGN, sign),
    FUNCTION(SIGNATURE_DIGEST_VERIFY_INIT, start_with_digest),
    FUNCTION(SIGNATURE_DIGEST_VERIFY, verify),
    FUNCTION(SIGNATURE_GET_CTX_PARAMS, get_params),
    FUNCTION(SIGNATURE_GETTABLE_CTX_PARAMS, gettable_params),
    OSSL_DISPATCH_END,
};
