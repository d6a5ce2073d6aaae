/* Writes signature keys as SubjectPublicKeyInfo, PKCS #8 or text (provider-encoder(7)). */
#include "context.h"

#include <openssl/pem.h>
#include <openssl/x509.h>

typedef bool write_fn(BIO *out, const struct key *key);

static bool write_public(BIO *out, const struct key *key, bool pem) {
    size_t length = key->recipe->public_key.total_bytes;
    X509_PUBKEY *info = X509_PUBKEY_new();
    ASN1_OBJECT *oid = OBJ_txt2obj(key->recipe->algorithm->oid, 1);
    uint8_t *bits = OPENSSL_memdup(key->public_key, length);
    bool done = false;
    if (info != NULL && oid != NULL && bits != NULL &&
        X509_PUBKEY_set0_param(info, oid, V_ASN1_UNDEF, NULL, bits, (int)length)) {
        done = pem ? PEM_write_bio_X509_PUBKEY(out, info) : i2d_X509_PUBKEY_bio(out, info);
    } else {
        ASN1_OBJECT_free(oid);
        OPENSSL_free(bits);
    }
    X509_PUBKEY_free(info);
    return done;
}

/* PKCS #8 holds the key as an OCTET STRING within its own. */
static int wrap_private(const struct key *key, uint8_t **der) {
    size_t length = 0;
    ASN1_OCTET_STRING *octets = ASN1_OCTET_STRING_new();
    uint8_t *secret = octets == NULL ? NULL : key_get_private(key, &length);
    int der_bytes = 0;
    if (secret != NULL) {
        ASN1_STRING_set0(octets, secret, (int)length);
        der_bytes = i2d_ASN1_OCTET_STRING(octets, der);
    }
    ASN1_STRING_clear_free(octets);
    return der_bytes;
}

static bool write_private(BIO *out, const struct key *key, bool pem) {
    if (!key->has_secret) {
        return FAIL("%s: there is no private key to write", key->recipe->algorithm->name);
    }
    PKCS8_PRIV_KEY_INFO *info = PKCS8_PRIV_KEY_INFO_new();
    ASN1_OBJECT *oid = OBJ_txt2obj(key->recipe->algorithm->oid, 1);
    uint8_t *der = NULL;
    int length = wrap_private(key, &der);
    bool done = false;
    if (info != NULL && oid != NULL && length > 0 &&
        PKCS8_pkey_set0(info, oid, 0, V_ASN1_UNDEF, NULL, der, length)) {
        done = pem ? PEM_write_bio_PKCS8_PRIV_KEY_INFO(out, info) : i2d_PKCS8_PRIV_KEY_INFO_bio(out, info);
    } else {
        ASN1_OBJECT_free(oid);
        OPENSSL_clear_free(der, length > 0 ? (size_t)length : 0);
    }
    PKCS8_PRIV_KEY_INFO_free(info);
    return done;
}

static bool write_public_der(BIO *out, const struct key *key) {
    return write_public(out, key, false);
}

static bool write_public_pem(BIO *out, const struct key *key) {
    return write_public(out, key, true);
}

static bool write_private_der(BIO *out, const struct key *key) {
    return write_private(out, key, false);
}

static bool write_private_pem(BIO *out, const struct key *key) {
    return write_private(out, key, true);
}

static bool write_text(BIO *out, const struct key *key) {
    size_t length = key->recipe->public_key.total_bytes;
    return BIO_printf(out, "%s public key (%zu bytes):\n", key->recipe->algorithm->name, length) > 0 &&
           ASN1_buf_print(out, key->public_key, length, 4) > 0;
}

static int encode(struct provider *provider, OSSL_CORE_BIO *core_out, const struct key *key,
                  write_fn *write) {
    if (key == NULL || key->public_key == NULL) {
        return FAIL("there is no key to write");
    }
    BIO *out = BIO_new_from_core_bio(provider->library, core_out);
    bool done = out != NULL && write(out, key);
    BIO_free(out);
    return done;
}

static void *new_context(void *provider) {
    return provider;
}

static void free_context(void *provider) {
    (void)provider;
}

/* If we ignored the cipher, a key that was meant to be encrypted would be written in the clear. */
static int refuse_cipher(void *provider, const OSSL_PARAM params[]) {
    const OSSL_PARAM *cipher = OSSL_PARAM_locate_const(params, OSSL_ENCODER_PARAM_CIPHER);
    (void)provider;
    if (cipher != NULL && cipher->data != NULL) {
        return FAIL("this provider writes no encrypted keys; use -noenc");
    }
    return 1;
}

static const OSSL_PARAM *settable_params(void *provider) {
    static const OSSL_PARAM params[] = {OSSL_PARAM_utf8_string(OSSL_ENCODER_PARAM_CIPHER, NULL, 0),
                                        OSSL_PARAM_END};
    (void)provider;
    return params;
}

static int selects_private(void *provider, int selection) {
    (void)provider;
    return (selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY) != 0;
}

static int selects_public(void *provider, int selection) {
    return !selects_private(provider, selection) && (selection & OSSL_KEYMGMT_SELECT_PUBLIC_KEY);
}

static int selects_either(void *provider, int selection) {
    return selects_private(provider, selection) || selects_public(provider, selection);
}

#define ENCODER(name, selects)                                                                               \
    static int encode_##name(void *provider, OSSL_CORE_BIO *out, const void *key, const OSSL_PARAM params[], \
                             int selection, OSSL_PASSPHRASE_CALLBACK *passphrase, void *argument) {          \
        (void)params, (void)selection, (void)passphrase, (void)argument;                                     \
        return encode(provider, out, key, write_##name);                                                     \
    }                                                                                                        \
    const OSSL_DISPATCH name##_encoder[] = {                                                                 \
        FUNCTION(ENCODER_NEWCTX, new_context),                                                               \
        FUNCTION(ENCODER_FREECTX, free_context),                                                             \
        FUNCTION(ENCODER_SET_CTX_PARAMS, refuse_cipher),                                                     \
        FUNCTION(ENCODER_SETTABLE_CTX_PARAMS, settable_params),                                              \
        FUNCTION(ENCODER_DOES_SELECTION, selects),                                                           \
        FUNCTION(ENCODER_ENCODE, encode_##name),                                                             \
        OSSL_DISPATCH_END,                                                                                   \
    }

ENCODER(public_der, selects_public);
ENCODER(public_pem, selects_public);
ENCODER(private_der, selects_private);
ENCODER(private_pem, selects_private);
ENCODER(text, selects_either);
