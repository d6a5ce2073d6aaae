#include "chain_keys.h"

#include <openssl/ec.h>
#include <string.h>

enum { NAME_BYTES = 256 };

static void name_key(const EVP_PKEY *key, char name[NAME_BYTES]) {
    char curve[NAME_BYTES / 2];
    if (key == NULL) {
        snprintf(name, NAME_BYTES, "unknown");
    } else if (EVP_PKEY_is_a(key, "RSA")) {
        snprintf(name, NAME_BYTES, "rsa%d", EVP_PKEY_get_bits(key));
    } else if (EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL) == 1) {
        const char *nist = EC_curve_nid2nist(OBJ_sn2nid(curve));
        if (nist != NULL && nist[0] == 'P') {
            snprintf(name, NAME_BYTES, "ecdsa-p%d", EVP_PKEY_get_bits(key));
        } else {
            snprintf(name, NAME_BYTES, "ecdsa-%s", curve);
        }
    } else {
        snprintf(name, NAME_BYTES, "%s", EVP_PKEY_get0_type_name(key));
    }
}

static bool is_named(const EVP_PKEY *key, const char *wanted) {
    char own[NAME_BYTES];
    name_key(key, own);
    return key != NULL && (strcmp(own, wanted) == 0 || EVP_PKEY_is_a(key, wanted));
}

bool chain_has_keys(const STACK_OF(X509) * chain, const char *names) {
    for (int depth = 0; depth < sk_X509_num(chain); depth++) {
        char wanted[NAME_BYTES];
        size_t length = strcspn(names, ":");
        snprintf(wanted, sizeof wanted, "%.*s", (int)length, names);
        if (!is_named(X509_get0_pubkey(sk_X509_value(chain, depth)), wanted)) {
            return false;
        }
        if (names[length] == '\0') {
            return depth == 0 || depth + 1 == sk_X509_num(chain);
        }
        names += length + 1;
    }
    return false;
}

void chain_describe_keys(const STACK_OF(X509) * chain, char *text, size_t size) {
    for (int depth = sk_X509_num(chain) - 1; depth >= 0; depth--) {
        char name[NAME_BYTES];
        name_key(X509_get0_pubkey(sk_X509_value(chain, depth)), name);
        size_t used = strlen(text);
        snprintf(text + used, size - used, "%s%s", name, depth > 0 ? " > " : "");
    }
}
