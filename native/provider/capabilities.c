/* Tells libssl about our TLS groups and signature algorithms (provider-base(7)). */
#include "context.h"

#include <openssl/prov_ssl.h>

/* These only read what they are given, though OSSL_PARAM has no const. */
static OSSL_PARAM text(const char *name, const char *value) {
    return OSSL_PARAM_construct_utf8_string(name, (char *)value, 0);
}

static OSSL_PARAM number(const char *name, const unsigned *value) {
    return OSSL_PARAM_construct_uint(name, (unsigned *)value);
}

static OSSL_PARAM version(const char *name, const int *value) {
    return OSSL_PARAM_construct_int(name, (int *)value);
}

static const int tls_1_3 = TLS1_3_VERSION;
static const int no_limit = 0;
static const int never = -1;
static const unsigned yes = 1;

static int describe_group(const struct algorithm *algorithm, OSSL_CALLBACK *callback, void *argument) {
    const OSSL_PARAM params[] = {
        text(OSSL_CAPABILITY_TLS_GROUP_NAME, algorithm->name),
        text(OSSL_CAPABILITY_TLS_GROUP_NAME_INTERNAL, algorithm->name),
        text(OSSL_CAPABILITY_TLS_GROUP_ALG, algorithm->name),
        number(OSSL_CAPABILITY_TLS_GROUP_ID, &algorithm->code_point),
        number(OSSL_CAPABILITY_TLS_GROUP_SECURITY_BITS, &algorithm->security_bits),
        number(OSSL_CAPABILITY_TLS_GROUP_IS_KEM, &yes),
        version(OSSL_CAPABILITY_TLS_GROUP_MIN_TLS, &tls_1_3),
        version(OSSL_CAPABILITY_TLS_GROUP_MAX_TLS, &no_limit),
        version(OSSL_CAPABILITY_TLS_GROUP_MIN_DTLS, &never),
        version(OSSL_CAPABILITY_TLS_GROUP_MAX_DTLS, &never),
        OSSL_PARAM_END,
    };
    return callback(params, argument);
}

static int describe_signature(const struct algorithm *algorithm, const struct slot *slot,
                              OSSL_CALLBACK *callback, void *argument) {
    bool borrowed = is_openssls_own(algorithm);
    const OSSL_PARAM end = OSSL_PARAM_END; /* only a borrowed algorithm needs to name its key type */
    const OSSL_PARAM params[] = {
        text(OSSL_CAPABILITY_TLS_SIGALG_IANA_NAME, algorithm->name),
        text(OSSL_CAPABILITY_TLS_SIGALG_NAME, borrowed ? algorithm->source_name : algorithm->name),
        text(OSSL_CAPABILITY_TLS_SIGALG_OID, algorithm->oid),
        number(OSSL_CAPABILITY_TLS_SIGALG_CODE_POINT, &algorithm->code_point),
        number(OSSL_CAPABILITY_TLS_SIGALG_SECURITY_BITS, &algorithm->security_bits),
        version(OSSL_CAPABILITY_TLS_SIGALG_MIN_TLS, &tls_1_3),
        version(OSSL_CAPABILITY_TLS_SIGALG_MAX_TLS, &no_limit),
        borrowed ? text(OSSL_CAPABILITY_TLS_SIGALG_KEYTYPE, slot->names) : end,
        text(OSSL_CAPABILITY_TLS_SIGALG_KEYTYPE_OID, algorithm->oid),
        end,
    };
    return callback(params, argument);
}

int provider_get_capabilities(void *context, const char *capability, OSSL_CALLBACK *callback,
                              void *argument) {
    const struct provider *provider = context;
    const struct table *table = &provider->table;
    bool groups = OPENSSL_strcasecmp(capability, "TLS-GROUP") == 0;
    if (!groups && OPENSSL_strcasecmp(capability, "TLS-SIGALG") != 0) {
        return 0;
    }
    for (size_t index = 0; index < table->count; index++) {
        const struct algorithm *algorithm = &table->algorithms[index];
        if (algorithm->code_point == 0 || algorithm->kind != (groups ? KIND_KEX : KIND_SIG)) {
            continue;
        }
        if (groups ? !describe_group(algorithm, callback, argument)
                   : !describe_signature(algorithm, &provider->slots[index], callback, argument)) {
            return 0;
        }
    }
    return 1;
}
