/* Reads signature keys from DER (provider-decoder(7)). OpenSSL itself takes PEM apart. */
#include "context.h"

#include <openssl/asn1t.h>
#include <openssl/core_object.h>
#include <openssl/x509.h>
#include <string.h>

/* SubjectPublicKeyInfo. OpenSSL's X509_PUBKEY won't do: reading one calls the decoders, and so us again. */
typedef struct {
    X509_ALGOR *algorithm;
    ASN1_BIT_STRING *key;
} public_key_info;

// clang-format off
ASN1_SEQUENCE(public_key_info) = {
    ASN1_SIMPLE(public_key_info, algorithm, X509_ALGOR),
    ASN1_SIMPLE(public_key_info, key, ASN1_BIT_STRING),
} static_ASN1_SEQUENCE_END(public_key_info)

enum outcome { NOT_OURS, DECODED, FAILED };
// clang-format on

typedef enum outcome read_fn(struct provider *provider, BIO *in, struct key **key);

/* Makes an empty key of the algorithm that `identifier` names. */
static enum outcome identify(struct provider *provider, const X509_ALGOR *identifier, struct key **key) {
    char oid[64];
    if (OBJ_obj2txt(oid, sizeof oid, identifier->algorithm, 1) <= 0) {
        return NOT_OURS;
    }
    for (size_t index = 0; index < provider->table.count; index++) {
        const struct algorithm *algorithm = &provider->table.algorithms[index];
        if (algorithm->oid != NULL && !is_openssls_own(algorithm) && strcmp(algorithm->oid, oid) == 0) {
            *key = identifier->parameter == NULL ? key_new(provider_recipe(provider, index)) : NULL;
            return *key == NULL ? FAILED : DECODED;
        }
    }
    return NOT_OURS;
}

static struct bytes bytes_of(const ASN1_STRING *string) {
    return (struct bytes){ASN1_STRING_get0_data(string), (size_t)ASN1_STRING_length(string)};
}

/* OpenSSL offers every input to many decoders, so bytes that aren't even the right structure are no error. */
static void *parse_quietly(const ASN1_ITEM *structure, BIO *in) {
    ERR_set_mark();
    void *parsed = ASN1_item_d2i_bio(structure, in, NULL);
    ERR_pop_to_mark();
    return parsed;
}

static enum outcome read_public(struct provider *provider, BIO *in, struct key **key) {
    public_key_info *info = parse_quietly(ASN1_ITEM_rptr(public_key_info), in);
    enum outcome outcome = info == NULL ? NOT_OURS : identify(provider, info->algorithm, key);
    if (outcome == DECODED && !key_set_public(*key, bytes_of(info->key))) {
        outcome = FAILED;
    }
    ASN1_item_free((ASN1_VALUE *)info, ASN1_ITEM_rptr(public_key_info));
    return outcome;
}

static enum outcome read_private(struct provider *provider, BIO *in, struct key **key) {
    PKCS8_PRIV_KEY_INFO *info = parse_quietly(ASN1_ITEM_rptr(PKCS8_PRIV_KEY_INFO), in);
    const X509_ALGOR *identifier = NULL;
    const uint8_t *der = NULL;
    int length = 0;
    enum outcome outcome = NOT_OURS;
    if (info != NULL && PKCS8_pkey_get0(NULL, &der, &length, &identifier, info)) {
        outcome = identify(provider, identifier, key);
    }
    if (outcome == DECODED) {
        ASN1_OCTET_STRING *octets = d2i_ASN1_OCTET_STRING(NULL, &der, length);
        outcome = octets != NULL && key_set_private(*key, bytes_of(octets)) ? DECODED : FAILED;
        ASN1_STRING_clear_free(octets);
    }
    PKCS8_PRIV_KEY_INFO_free(info);
    return outcome;
}

static int decode(struct provider *provider, OSSL_CORE_BIO *core_in, read_fn *read, OSSL_CALLBACK *found,
                  void *argument) {
    struct key *key = NULL;
    BIO *in = BIO_new_from_core_bio(provider->library, core_in);
    enum outcome outcome = in == NULL ? FAILED : read(provider, in, &key);
    BIO_free(in);
    int carry_on = outcome == NOT_OURS;
    if (outcome == DECODED) {
        int type = OSSL_OBJECT_PKEY;
        OSSL_PARAM params[] = {
            OSSL_PARAM_construct_int(OSSL_OBJECT_PARAM_TYPE, &type),
            OSSL_PARAM_construct_utf8_string(OSSL_OBJECT_PARAM_DATA_TYPE,
                                             (char *)key->recipe->algorithm->name, 0),
            OSSL_PARAM_construct_octet_string(OSSL_OBJECT_PARAM_REFERENCE, (void *)&key,
                                              sizeof(struct key *)),
            OSSL_PARAM_END,
        };
        carry_on = found(params, argument);
    }
    key_free(key); /* NULL by now if the key manager has loaded it */
    return carry_on;
}

static int decode_public(void *provider, OSSL_CORE_BIO *in, int selection, OSSL_CALLBACK *found,
                         void *argument, OSSL_PASSPHRASE_CALLBACK *passphrase, void *passphrase_argument) {
    (void)selection, (void)passphrase, (void)passphrase_argument;
    return decode(provider, in, read_public, found, argument);
}

static int decode_private(void *provider, OSSL_CORE_BIO *in, int selection, OSSL_CALLBACK *found,
                          void *argument, OSSL_PASSPHRASE_CALLBACK *passphrase, void *passphrase_argument) {
    (void)selection, (void)passphrase, (void)passphrase_argument;
    return decode(provider, in, read_private, found, argument);
}

static void *new_context(void *provider) {
    return provider;
}

static void free_context(void *provider) {
    (void)provider;
}

/* A selection of 0 asks for whatever is there. */
static int selects_private(void *provider, int selection) {
    (void)provider;
    return selection == 0 || (selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY);
}

static int selects_public(void *provider, int selection) {
    (void)provider;
    return selection == 0 || (selection & OSSL_KEYMGMT_SELECT_KEYPAIR) == OSSL_KEYMGMT_SELECT_PUBLIC_KEY;
}

const OSSL_DISPATCH public_decoder[] = {
    FUNCTION(DECODER_NEWCTX, new_context),
    FUNCTION(DECODER_FREECTX, free_context),
    FUNCTION(DECODER_DOES_SELECTION, selects_public),
    FUNCTION(DECODER_DECODE, decode_public),
    OSSL_DISPATCH_END,
};

const OSSL_DISPATCH private_decoder[] = {
    FUNCTION(DECODER_NEWCTX, new_context),
    FUNCTION(DECODER_FREECTX, free_context),
    FUNCTION(DECODER_DOES_SELECTION, selects_private),
    FUNCTION(DECODER_DECODE, decode_private),
    OSSL_DISPATCH_END,
};
