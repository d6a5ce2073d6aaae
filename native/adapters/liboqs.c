/* The adapter for liboqs 0.4 and 0.13. SCHEMES lists KEM(name) and SIG(name) for each one that was built. */
#include "random.h"
#include "scheme.h"

#include <oqs/oqs.h>
#include <string.h>

static int kem_keygen(const void *kem, uint8_t *public_key, uint8_t *secret_key) {
    return ((const OQS_KEM *)kem)->keypair(public_key, secret_key);
}

static int encaps(const void *kem, uint8_t *ciphertext, uint8_t *secret, const uint8_t *public_key) {
    return ((const OQS_KEM *)kem)->encaps(ciphertext, secret, public_key);
}

static int decaps(const void *kem, uint8_t *secret, const uint8_t *ciphertext, const uint8_t *secret_key) {
    return ((const OQS_KEM *)kem)->decaps(secret, ciphertext, secret_key);
}

static int signature_keygen(const void *sig, uint8_t *public_key, uint8_t *secret_key) {
    return ((const OQS_SIG *)sig)->keypair(public_key, secret_key);
}

static int sign(const void *sig, uint8_t *signature, size_t *signature_bytes, const uint8_t *message,
                size_t message_bytes, const uint8_t *secret_key) {
    return ((const OQS_SIG *)sig)->sign(signature, signature_bytes, message, message_bytes, secret_key);
}

static int verify(const void *sig, const uint8_t *signature, size_t signature_bytes, const uint8_t *message,
                  size_t message_bytes, const uint8_t *public_key) {
    return ((const OQS_SIG *)sig)->verify(message, message_bytes, signature, signature_bytes, public_key);
}

/* Both of these keep their small description of the scheme for good. An adapter uses only one of them. */
__attribute__((unused)) static int open_kem(const OQS_KEM *kem, struct scheme *scheme) {
    if (kem == NULL) {
        return -1;
    }
    *scheme = (struct scheme){
        .sizes = {kem->length_public_key, kem->length_secret_key, kem->length_ciphertext,
                  kem->length_shared_secret},
        .self = kem,
        .keygen = kem_keygen,
        .encaps = encaps,
        .decaps = decaps,
    };
    return 0;
}

__attribute__((unused)) static int open_signature(const OQS_SIG *sig, struct scheme *scheme) {
    if (sig == NULL) {
        return -1;
    }
    *scheme = (struct scheme){
        .sizes = {sig->length_public_key, sig->length_secret_key, sig->length_signature, 0},
        .self = sig,
        .keygen = signature_keygen,
        .sign = sign,
        .verify = verify,
    };
    return 0;
}

#define KEM(id)                                                                                              \
    if (strcmp(name, #id) == 0) {                                                                            \
        return open_kem(OQS_KEM_##id##_new(), scheme);                                                       \
    }
#define SIG(id)                                                                                              \
    if (strcmp(name, #id) == 0) {                                                                            \
        return open_signature(OQS_SIG_##id##_new(), scheme);                                                 \
    }

int pqtestbed_adapter_open(const char *name, struct scheme *scheme) {
    OQS_randombytes_custom_algorithm(fill_randomly);
    SCHEMES
    return -1;
}
