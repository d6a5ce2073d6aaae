/* OpenSSL's key management (provider-keymgmt(7)), the same for all our algorithms. */
#include "context.h"

#include <string.h>

struct generator {
    const struct recipe *recipe;
    int selection;
};

void *keymgmt_new_key(void *provider, size_t index) {
    return key_new(provider_recipe(provider, index));
}

void *keymgmt_new_generator(void *provider, size_t index, int selection) {
    struct generator generator = {provider_recipe(provider, index), selection};
    return generator.recipe == NULL ? NULL : OPENSSL_memdup(&generator, sizeof generator);
}

static void free_key(void *key) {
    key_free(key);
}

static void free_generator(void *generator) {
    OPENSSL_free(generator);
}

/* TLS names the group, which the key type has settled already. */
static int set_generator_params(void *generator, const OSSL_PARAM params[]) {
    (void)generator, (void)params;
    return 1;
}

static const OSSL_PARAM *settable_generator_params(void *generator, void *provider) {
    static const OSSL_PARAM params[] = {OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, NULL, 0),
                                        OSSL_PARAM_END};
    (void)generator, (void)provider;
    return params;
}

/* A TLS server asks for "parameters": an empty key, to put the client's share in. */
static void *generate(void *context, OSSL_CALLBACK *progress, void *argument) {
    const struct generator *generator = context;
    (void)progress, (void)argument;
    struct key *key = key_new(generator->recipe);
    if (key != NULL && (generator->selection & OSSL_KEYMGMT_SELECT_KEYPAIR) && !key_generate(key)) {
        key_free(key);
        return NULL;
    }
    return key;
}

/* Takes the key over from a decoder. */
static void *load(const void *reference, size_t reference_bytes) {
    if (reference_bytes != sizeof(struct key *)) {
        return NULL;
    }
    struct key **decoded = (struct key **)reference;
    struct key *key = *decoded;
    *decoded = NULL;
    return key;
}

static int has(const void *context, int selection) {
    const struct key *key = context;
    return key != NULL && (key->public_key != NULL || !(selection & OSSL_KEYMGMT_SELECT_PUBLIC_KEY)) &&
           (key->has_secret || !(selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY));
}

static int match(const void *first, const void *second, int selection) {
    const struct key *one = first;
    const struct key *other = second;
    if (one->recipe->algorithm != other->recipe->algorithm) {
        return 0;
    }
    return !(selection & OSSL_KEYMGMT_SELECT_KEYPAIR) ||
           (one->public_key != NULL && other->public_key != NULL &&
            memcmp(one->public_key, other->public_key, one->recipe->public_key.total_bytes) == 0);
}

static bool get_bytes(const OSSL_PARAM *param, struct bytes *bytes) {
    return OSSL_PARAM_get_octet_string_ptr(param, (const void **)&bytes->data, &bytes->length) == 1;
}

static bool answer(const struct key *key, OSSL_PARAM *param) {
    const struct recipe *recipe = key->recipe;
    if (strcmp(param->key, OSSL_PKEY_PARAM_BITS) == 0) {
        return OSSL_PARAM_set_size_t(param, 8 * recipe->public_key.total_bytes);
    }
    if (strcmp(param->key, OSSL_PKEY_PARAM_SECURITY_BITS) == 0) {
        return OSSL_PARAM_set_uint(param, recipe->algorithm->security_bits);
    }
    if (strcmp(param->key, OSSL_PKEY_PARAM_MAX_SIZE) == 0) {
        return OSSL_PARAM_set_size_t(param, recipe->output.total_bytes);
    }
    if (strcmp(param->key, OSSL_PKEY_PARAM_MANDATORY_DIGEST) == 0) {
        return OSSL_PARAM_set_utf8_string(param, ""); /* none: the schemes hash for themselves */
    }
    if (key->public_key != NULL && (strcmp(param->key, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY) == 0 ||
                                    strcmp(param->key, OSSL_PKEY_PARAM_PUB_KEY) == 0)) {
        return OSSL_PARAM_set_octet_string(param, key->public_key, recipe->public_key.total_bytes);
    }
    return true;
}

static int get_params(void *key, OSSL_PARAM params[]) {
    for (OSSL_PARAM *param = params; param != NULL && param->key != NULL; param++) {
        if (!answer(key, param)) {
            return 0;
        }
    }
    return 1;
}

static const OSSL_PARAM *gettable_params(void *provider) {
    static const OSSL_PARAM params[] = {
        OSSL_PARAM_int(OSSL_PKEY_PARAM_BITS, NULL),
        OSSL_PARAM_int(OSSL_PKEY_PARAM_SECURITY_BITS, NULL),
        OSSL_PARAM_int(OSSL_PKEY_PARAM_MAX_SIZE, NULL),
        OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_MANDATORY_DIGEST, NULL, 0),
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, NULL, 0),
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, NULL, 0),
        OSSL_PARAM_END,
    };
    (void)provider;
    return params;
}

static int set_params(void *key, const OSSL_PARAM params[]) {
    const OSSL_PARAM *share = OSSL_PARAM_locate_const(params, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY);
    struct bytes encoded;
    return share == NULL || (get_bytes(share, &encoded) && key_set_public(key, encoded));
}

static const OSSL_PARAM *settable_params(void *provider) {
    static const OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, NULL, 0),
                                        OSSL_PARAM_END};
    (void)provider;
    return params;
}

static int import_key(void *key, int selection, const OSSL_PARAM params[]) {
    if (!(selection & OSSL_KEYMGMT_SELECT_KEYPAIR)) {
        return 1;
    }
    struct bytes encoded;
    const OSSL_PARAM *secret = OSSL_PARAM_locate_const(params, OSSL_PKEY_PARAM_PRIV_KEY);
    if (secret != NULL && (selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY)) {
        return get_bytes(secret, &encoded) && key_set_private(key, encoded);
    }
    const OSSL_PARAM *public_key = OSSL_PARAM_locate_const(params, OSSL_PKEY_PARAM_PUB_KEY);
    return public_key != NULL && get_bytes(public_key, &encoded) && key_set_public(key, encoded);
}

static int export_key(void *context, int selection, OSSL_CALLBACK *callback, void *argument) {
    const struct key *key = context;
    OSSL_PARAM params[] = {OSSL_PARAM_END, OSSL_PARAM_END, OSSL_PARAM_END};
    OSSL_PARAM *next = params;
    if (key->public_key != NULL && (selection & OSSL_KEYMGMT_SELECT_PUBLIC_KEY)) {
        *next++ = OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, key->public_key,
                                                    key->recipe->public_key.total_bytes);
    }
    uint8_t *secret = NULL;
    size_t secret_bytes = 0;
    if (key->has_secret && (selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY)) {
        secret = key_get_private(key, &secret_bytes);
        if (secret == NULL) {
            return 0;
        }
        *next = OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PRIV_KEY, secret, secret_bytes);
    }
    int done = callback(params, argument);
    OPENSSL_clear_free(secret, secret_bytes);
    return done;
}

static const OSSL_PARAM *key_parts(int selection) {
    static const OSSL_PARAM params[] = {
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, NULL, 0),
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PRIV_KEY, NULL, 0),
        OSSL_PARAM_END,
    };
    return selection & OSSL_KEYMGMT_SELECT_KEYPAIR ? params : NULL;
}

void keymgmt_fill_functions(OSSL_DISPATCH functions[KEYMGMT_FUNCTIONS], struct constructors own) {
    const OSSL_DISPATCH filled[KEYMGMT_FUNCTIONS] = {
        FUNCTION(KEYMGMT_NEW, own.new_key),
        FUNCTION(KEYMGMT_FREE, free_key),
        FUNCTION(KEYMGMT_GEN_INIT, own.new_generator),
        FUNCTION(KEYMGMT_GEN_SET_PARAMS, set_generator_params),
        FUNCTION(KEYMGMT_GEN_SETTABLE_PARAMS, settable_generator_params),
        FUNCTION(KEYMGMT_GEN, generate),
        FUNCTION(KEYMGMT_GEN_CLEANUP, free_generator),
        FUNCTION(KEYMGMT_LOAD, load),
        FUNCTION(KEYMGMT_HAS, has),
        FUNCTION(KEYMGMT_MATCH, match),
        FUNCTION(KEYMGMT_GET_PARAMS, get_params),
        FUNCTION(KEYMGMT_GETTABLE_PARAMS, gettable_params),
        FUNCTION(KEYMGMT_SET_PARAMS, set_params),
        FUNCTION(KEYMGMT_SETTABLE_PARAMS, settable_params),
        FUNCTION(KEYMGMT_IMPORT, import_key),
        FUNCTION(KEYMGMT_IMPORT_TYPES, key_parts),
        FUNCTION(KEYMGMT_EXPORT, export_key),
        FUNCTION(KEYMGMT_EXPORT_TYPES, key_parts),
        OSSL_DISPATCH_END,
    };
    memcpy(functions, filled, sizeof filled);
}
