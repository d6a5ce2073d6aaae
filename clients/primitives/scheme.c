#include "scheme.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/provider.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Signatures whose names OpenSSL does not know. */
static const struct {
    const char *name;
    scheme scheme;
} ECDSA[] = {
    {"ecdsa-p256", {SCHEME_SIGNATURE, "EC", "P-256", "SHA256", 0}},
    {"ecdsa-p384", {SCHEME_SIGNATURE, "EC", "P-384", "SHA384", 0}},
    {"ecdsa-p521", {SCHEME_SIGNATURE, "EC", "P-521", "SHA512", 0}},
};

typedef struct {
    const char *name;
    scheme *result;
} group_search;

/* A provider's parameters last only for the call, so a string is copied to where it can stay. */
static const char *copy_text(char (*copy)[128], const OSSL_PARAM params[], const char *key) {
    char *text = *copy;
    return OSSL_PARAM_get_utf8_string(OSSL_PARAM_locate_const(params, key), &text, sizeof *copy) ? text : "";
}

static int consider_group(const OSSL_PARAM params[], void *argument) {
    static char name[128], key_type[128], group[128];
    group_search *search = argument;
    if (search->result->key_type == NULL &&
        strcasecmp(copy_text(&name, params, OSSL_CAPABILITY_TLS_GROUP_NAME), search->name) == 0) {
        unsigned is_kem = 0;
        const OSSL_PARAM *flag = OSSL_PARAM_locate_const(params, OSSL_CAPABILITY_TLS_GROUP_IS_KEM);
        *search->result = (scheme){
            .kind = flag && OSSL_PARAM_get_uint(flag, &is_kem) && is_kem ? SCHEME_KEM : SCHEME_DIFFIE_HELLMAN,
            .key_type = copy_text(&key_type, params, OSSL_CAPABILITY_TLS_GROUP_ALG),
            .group = copy_text(&group, params, OSSL_CAPABILITY_TLS_GROUP_NAME_INTERNAL)};
    }
    return 1;
}

static int consider_provider(OSSL_PROVIDER *provider, void *search) {
    OSSL_PROVIDER_get_capabilities(provider, "TLS-GROUP", consider_group, search);
    return 1;
}

static bool find_classical_signature(scheme *found, const char *name) {
    for (size_t i = 0; i < sizeof ECDSA / sizeof *ECDSA; i++) {
        if (strcasecmp(name, ECDSA[i].name) == 0) {
            *found = ECDSA[i].scheme;
            return true;
        }
    }
    if (strncasecmp(name, "rsa", 3) != 0) {
        return false;
    }
    char *end = NULL;
    *found = (scheme){SCHEME_SIGNATURE, "RSA", NULL, "SHA256", strtoul(name + 3, &end, 10)};
    return found->rsa_bits > 0 && *end == '\0';
}

static bool find_group(scheme *found, const char *name) {
    *found = (scheme){0};
    OSSL_PROVIDER_do_all(NULL, consider_provider, &(group_search){name, found});
    return found->key_type != NULL;
}

/* Signatures, and the KEMs that TLS has no room for. */
static bool find_key_type(scheme *found, const char *name) {
    EVP_KEYMGMT *keys = EVP_KEYMGMT_fetch(NULL, name, NULL);
    EVP_KEM *kem = EVP_KEM_fetch(NULL, name, NULL);
    *found = (scheme){.kind = kem ? SCHEME_KEM : SCHEME_SIGNATURE, .key_type = name};
    bool exists = keys != NULL;
    EVP_KEM_free(kem);
    EVP_KEYMGMT_free(keys);
    return exists;
}

/* OpenSSL knows slhdsasha2128f only as SLH-DSA-SHA2-128f. */
static const char *openssl_spelling(const char *name) {
    static char spelt[32];
    const char *hash = strncasecmp(name, "slhdsasha2", 10) == 0    ? "SHA2"
                       : strncasecmp(name, "slhdsashake", 11) == 0 ? "SHAKE"
                                                                   : NULL;
    if (hash == NULL) {
        return name;
    }
    snprintf(spelt, sizeof spelt, "SLH-DSA-%s-%s", hash, name + strlen("slhdsa") + strlen(hash));
    return spelt;
}

bool scheme_find(scheme *found, const char *name) {
    bool known = find_classical_signature(found, name) || find_group(found, name) ||
                 find_key_type(found, openssl_spelling(name));
    ERR_clear_error();
    return known;
}

static EVP_PKEY *generate(const scheme *self, int (*initialise)(EVP_PKEY_CTX *)) {
    size_t bits = self->rsa_bits;
    OSSL_PARAM rsa[] = {OSSL_PARAM_size_t(OSSL_PKEY_PARAM_RSA_BITS, &bits), OSSL_PARAM_END};
    EVP_PKEY *key = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, self->key_type, NULL);
    bool made = context && initialise(context) > 0 &&
                (!self->group || EVP_PKEY_CTX_set_group_name(context, self->group) > 0) &&
                (!bits || EVP_PKEY_CTX_set_params(context, rsa) > 0) && EVP_PKEY_generate(context, &key) > 0;
    EVP_PKEY_CTX_free(context);
    return made ? key : NULL;
}

EVP_PKEY *scheme_generate_key(const scheme *self) {
    return generate(self, EVP_PKEY_keygen_init);
}

/* As libssl does it: a blank key of the group, which then gets the peer's bytes. */
EVP_PKEY *scheme_import_share(const scheme *self, const unsigned char *share, size_t share_bytes) {
    EVP_PKEY *key = generate(self, EVP_PKEY_paramgen_init);
    if (key && EVP_PKEY_set1_encoded_public_key(key, share, share_bytes) <= 0) {
        EVP_PKEY_free(key);
        return NULL;
    }
    return key;
}
