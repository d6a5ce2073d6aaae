/* A provider whose table is one user's KEM and its hybrids. Each such provider links its own copy. */
#include "pqtestbed_kem.h"
#include "algorithm.h"

#include <stdio.h>
#include <string.h>

#define MAX_NAME_LENGTH 48
#define VARIANTS 3
/* OpenSSL refuses a group that declares fewer than 112. It has no bearing on a measurement. */
#define DECLARED_SECURITY_BITS 128

static const struct pqtestbed_kem *own;

static int keygen(const void *self, uint8_t *public_key, uint8_t *secret_key) {
    (void)self;
    return own->keygen(public_key, secret_key);
}

static int encaps(const void *self, uint8_t *ciphertext, uint8_t *secret, const uint8_t *public_key) {
    (void)self;
    return own->encaps(ciphertext, secret, public_key);
}

static int decaps(const void *self, uint8_t *secret, const uint8_t *ciphertext, const uint8_t *secret_key) {
    (void)self;
    return own->decaps(secret, ciphertext, secret_key);
}

static bool open_own(const struct algorithm *algorithm, struct scheme *scheme) {
    (void)algorithm;
    *scheme = (struct scheme){
        .sizes = {own->public_key_bytes, own->secret_key_bytes, own->ciphertext_bytes,
                  own->shared_secret_bytes},
        .keygen = keygen,
        .encaps = encaps,
        .decaps = decaps,
    };
    return true;
}

static bool is_complete(const struct pqtestbed_kem *kem) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    size_t length = kem->name == NULL ? 0 : strlen(kem->name);
    if (length == 0 || length > MAX_NAME_LENGTH || strspn(kem->name, allowed) != length) {
        return FAIL("a KEM's name must be 1 to %d letters, digits and underscores", MAX_NAME_LENGTH);
    }
    if (kem->code_point == 0 || kem->public_key_bytes == 0 || kem->secret_key_bytes == 0 ||
        kem->ciphertext_bytes == 0 || kem->shared_secret_bytes == 0 || kem->keygen == NULL ||
        kem->encaps == NULL || kem->decaps == NULL) {
        return FAIL("%s needs a code point, four sizes and three functions", kem->name);
    }
    return true;
}

int pqtestbed_kem_provider_init(const struct pqtestbed_kem *kem, const OSSL_CORE_HANDLE *handle,
                                const OSSL_DISPATCH *in, const OSSL_DISPATCH **out, void **context) {
    static struct algorithm algorithms[VARIANTS];
    static char names[VARIANTS][sizeof "x25519_" + MAX_NAME_LENGTH];
    if (!is_complete(kem)) {
        return 0;
    }
    own = kem;
    const char *classical[VARIANTS] = {NULL, "p256", "x25519"};
    const unsigned code_points[VARIANTS] = {kem->code_point, kem->p256_code_point, kem->x25519_code_point};
    size_t count = 0;
    for (size_t variant = 0; variant < VARIANTS; variant++) {
        if (code_points[variant] == 0) {
            continue;
        }
        bool hybrid = classical[variant] != NULL;
        snprintf(names[count], sizeof names[count], "%s%s%s", hybrid ? classical[variant] : "",
                 hybrid ? "_" : "", kem->name);
        algorithms[count] = (struct algorithm){
            .name = names[count],
            .kind = KIND_KEX,
            .open = open_own,
            .source_name = kem->name,
            .classical = classical[variant],
            .code_point = code_points[variant],
            .security_bits = DECLARED_SECURITY_BITS,
        };
        count++;
    }
    return provider_start((struct table){kem->name, algorithms, count}, handle, in, out, context);
}
