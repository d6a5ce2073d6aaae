/* A half that is one of OpenSSL's keys: a curve, RSA, ML-KEM or ML-DSA. */
#include "half.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <string.h>

enum form { FORM_EC, FORM_RSA, FORM_RAW_DH, FORM_RAW };

struct openssl_type {
    const char *name;
    enum kind kind;
    enum form form;
    const char *key_type;
    const char *curve;
    struct sizes sizes; /* secret keys have no fixed size here */
};

#define RSA_BITS ((size_t)3072)

static const struct openssl_type types[] = {
    {"p256", KIND_KEX, FORM_EC, "EC", "P-256", {65, 0, 65, 32}},
    {"p384", KIND_KEX, FORM_EC, "EC", "P-384", {97, 0, 97, 48}},
    {"p521", KIND_KEX, FORM_EC, "EC", "P-521", {133, 0, 133, 66}},
    {"x25519", KIND_KEX, FORM_RAW_DH, "X25519", NULL, {32, 0, 32, 32}},
    {"x448", KIND_KEX, FORM_RAW_DH, "X448", NULL, {56, 0, 56, 56}},
    {"ML-KEM-512", KIND_KEX, FORM_RAW, "ML-KEM-512", NULL, {800, 0, 768, 32}},
    {"ML-KEM-768", KIND_KEX, FORM_RAW, "ML-KEM-768", NULL, {1184, 0, 1088, 32}},
    {"ML-KEM-1024", KIND_KEX, FORM_RAW, "ML-KEM-1024", NULL, {1568, 0, 1568, 32}},
    {"p256", KIND_SIG, FORM_EC, "EC", "P-256", {65, 0, 72, 0}},
    {"p384", KIND_SIG, FORM_EC, "EC", "P-384", {97, 0, 104, 0}},
    {"p521", KIND_SIG, FORM_EC, "EC", "P-521", {133, 0, 139, 0}},
    {"rsa3072", KIND_SIG, FORM_RSA, "RSA", NULL, {398, 0, 384, 0}},
    {"ML-DSA-44", KIND_SIG, FORM_RAW, "ML-DSA-44", NULL, {1312, 0, 2420, 0}},
    {"ML-DSA-65", KIND_SIG, FORM_RAW, "ML-DSA-65", NULL, {1952, 0, 3309, 0}},
    {"ML-DSA-87", KIND_SIG, FORM_RAW, "ML-DSA-87", NULL, {2592, 0, 4627, 0}},
};

static EVP_PKEY *new_pair(const struct method *method) {
    const struct openssl_type *type = method->type;
    if (type->form == FORM_RSA) {
        return EVP_PKEY_Q_keygen(method->library, NULL, type->key_type, RSA_BITS);
    }
    return EVP_PKEY_Q_keygen(method->library, NULL, type->key_type, type->curve);
}

static bool write_public(const struct method *method, const EVP_PKEY *pkey, uint8_t *out) {
    size_t expected = method->type->sizes.public_key_bytes;
    if (method->type->form == FORM_RSA) {
        return i2d_PublicKey(pkey, NULL) == (int)expected && i2d_PublicKey(pkey, &out) > 0;
    }
    size_t length = 0;
    const char *name =
        method->type->form == FORM_EC ? OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY : OSSL_PKEY_PARAM_PUB_KEY;
    return EVP_PKEY_get_octet_string_param(pkey, name, out, expected, &length) == 1 && length == expected;
}

/* OpenSSL refuses a point that is not on the curve. */
static EVP_PKEY *read_point(const struct method *method, const uint8_t *point) {
    if (point[0] != POINT_CONVERSION_UNCOMPRESSED) {
        return NULL;
    }
    const struct openssl_type *type = method->type;
    OSSL_PARAM params[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, (char *)type->curve, 0),
        OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, (void *)point,
                                          type->sizes.public_key_bytes),
        OSSL_PARAM_END,
    };
    EVP_PKEY *pkey = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(method->library, type->key_type, NULL);
    bool read = context != NULL && EVP_PKEY_fromdata_init(context) == 1 &&
                EVP_PKEY_fromdata(context, &pkey, EVP_PKEY_PUBLIC_KEY, params) == 1;
    EVP_PKEY_CTX_free(context);
    return read ? pkey : NULL;
}

static EVP_PKEY *read_public(const struct method *method, const uint8_t *bytes) {
    const struct openssl_type *type = method->type;
    if (type->form == FORM_EC) {
        return read_point(method, bytes);
    }
    if (type->form == FORM_RSA) {
        return d2i_PublicKey(EVP_PKEY_RSA, NULL, &bytes, (long)type->sizes.public_key_bytes);
    }
    return EVP_PKEY_new_raw_public_key_ex(method->library, type->key_type, NULL, bytes,
                                          type->sizes.public_key_bytes);
}

static bool generate(struct half *half) {
    half->pkey = new_pair(half->method);
    return half->pkey != NULL && write_public(half->method, half->pkey, half->public_key);
}

static bool check_public(struct half *half) {
    half->pkey = read_public(half->method, half->public_key);
    return half->pkey != NULL;
}

static bool has_der_secret(const struct openssl_type *type) {
    return type->form == FORM_EC || type->form == FORM_RSA;
}

static bool set_secret(struct half *half, struct bytes secret) {
    const struct method *method = half->method;
    if (has_der_secret(method->type)) {
        int id = method->type->form == FORM_EC ? EVP_PKEY_EC : EVP_PKEY_RSA;
        half->pkey = d2i_PrivateKey_ex(id, NULL, &secret.data, (long)secret.length, method->library, NULL);
    } else {
        half->pkey = EVP_PKEY_new_raw_private_key_ex(method->library, method->type->key_type, NULL,
                                                     secret.data, secret.length);
    }
    if (half->pkey == NULL || !write_public(method, half->pkey, half->public_key)) {
        return false;
    }
    /* The DER names its own curve, which may be another one of the same size. */
    EVP_PKEY *on_our_curve = read_public(method, half->public_key);
    EVP_PKEY_free(on_our_curve);
    return on_our_curve != NULL;
}

static uint8_t *get_secret(const struct half *half, size_t *length) {
    uint8_t *secret = NULL;
    if (has_der_secret(half->method->type)) {
        int written = i2d_PrivateKey(half->pkey, &secret);
        *length = written > 0 ? (size_t)written : 0;
    } else if (EVP_PKEY_get_raw_private_key(half->pkey, NULL, length) == 1) {
        secret = OPENSSL_malloc(*length);
        if (secret != NULL && EVP_PKEY_get_raw_private_key(half->pkey, secret, length) != 1) {
            OPENSSL_free(secret);
            secret = NULL;
        }
    }
    return secret;
}

/* With the same checks of the peer as OpenSSL's own groups make, so that the times compare. */
static bool derive(const struct method *method, EVP_PKEY *ours, EVP_PKEY *peer, uint8_t *secret) {
    size_t length = method->type->sizes.shared_secret_bytes;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(method->library, ours, NULL);
    bool done = context != NULL && EVP_PKEY_derive_init(context) == 1 &&
                EVP_PKEY_derive_set_peer(context, peer) == 1 &&
                EVP_PKEY_derive(context, secret, &length) == 1;
    EVP_PKEY_CTX_free(context);
    return done;
}

/* Diffie-Hellman as a KEM: the ciphertext is a fresh public key. */
static bool encaps(const struct half *half, uint8_t *ciphertext, uint8_t *secret) {
    const struct method *method = half->method;
    if (method->type->form != FORM_RAW) {
        EVP_PKEY *fresh = new_pair(method);
        bool done = fresh != NULL && write_public(method, fresh, ciphertext) &&
                    derive(method, fresh, half->pkey, secret);
        EVP_PKEY_free(fresh);
        return done;
    }
    struct sizes sizes = method->type->sizes;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(method->library, half->pkey, NULL);
    bool done = context != NULL && EVP_PKEY_encapsulate_init(context, NULL) == 1 &&
                EVP_PKEY_encapsulate(context, ciphertext, &sizes.output_bytes, secret,
                                     &sizes.shared_secret_bytes) == 1;
    EVP_PKEY_CTX_free(context);
    return done;
}

static bool decaps(const struct half *half, uint8_t *secret, const uint8_t *ciphertext) {
    const struct method *method = half->method;
    if (method->type->form != FORM_RAW) {
        EVP_PKEY *peer = read_public(method, ciphertext);
        bool done = peer != NULL && derive(method, half->pkey, peer, secret);
        EVP_PKEY_free(peer);
        return done;
    }
    struct sizes sizes = method->type->sizes;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(method->library, half->pkey, NULL);
    bool done = context != NULL && EVP_PKEY_decapsulate_init(context, NULL) == 1 &&
                EVP_PKEY_decapsulate(context, secret, &sizes.shared_secret_bytes, ciphertext,
                                     sizes.output_bytes) == 1;
    EVP_PKEY_CTX_free(context);
    return done;
}

static bool sign(const struct half *half, uint8_t *signature, size_t *length, struct bytes message) {
    const struct method *method = half->method;
    *length = method->type->sizes.output_bytes;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool done =
        context != NULL &&
        EVP_DigestSignInit_ex(context, NULL, method->digest, method->library, NULL, half->pkey, NULL) == 1 &&
        EVP_DigestSign(context, signature, length, message.data, message.length) == 1;
    EVP_MD_CTX_free(context);
    return done;
}

static bool verify(const struct half *half, struct bytes signature, struct bytes message) {
    const struct method *method = half->method;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool valid =
        context != NULL &&
        EVP_DigestVerifyInit_ex(context, NULL, method->digest, method->library, NULL, half->pkey, NULL) ==
            1 &&
        EVP_DigestVerify(context, signature.data, signature.length, message.data, message.length) == 1;
    EVP_MD_CTX_free(context);
    return valid;
}

static const struct half_operations operations = {
    generate, check_public, set_secret, get_secret, encaps, decaps, sign, verify,
};

bool openssl_method(struct method *method, const char *name, enum kind kind, OSSL_LIB_CTX *library) {
    for (const struct openssl_type *type = types; type < types + sizeof types / sizeof *types; type++) {
        if (type->kind == kind && strcmp(type->name, name) == 0) {
            *method = (struct method){
                .operations = &operations, .scheme.sizes = type->sizes, .type = type, .library = library};
            return true;
        }
    }
    return FAIL("%s cannot be half of a hybrid", name);
}
