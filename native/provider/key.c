#include "key.h"

#include <string.h>

struct key *key_new(const struct recipe *recipe) {
    struct key *key = recipe == NULL ? NULL : OPENSSL_zalloc(sizeof *key);
    if (key != NULL) {
        key->recipe = recipe;
    }
    return key;
}

static void clear(struct key *key) {
    OPENSSL_clear_free(key->post_quantum.secret_key, key->recipe->post_quantum.scheme.sizes.secret_key_bytes);
    EVP_PKEY_free(key->post_quantum.pkey);
    EVP_PKEY_free(key->classical.pkey);
    OPENSSL_free(key->public_key);
    *key = (struct key){.recipe = key->recipe};
}

void key_free(struct key *key) {
    if (key != NULL) {
        clear(key);
        OPENSSL_free(key);
    }
}

static bool has_length_prefix(const struct recipe *recipe) {
    return is_hybrid(recipe) && recipe->algorithm->kind == KIND_SIG;
}

static bool start_afresh(struct key *key) {
    const struct recipe *recipe = key->recipe;
    clear(key);
    key->public_key = OPENSSL_zalloc(recipe->public_key.total_bytes);
    if (key->public_key == NULL) {
        return false;
    }
    if (has_length_prefix(recipe)) {
        write_length_prefix(key->public_key, recipe->classical.scheme.sizes.public_key_bytes);
    }
    key->classical.method = &recipe->classical;
    key->classical.public_key = key->public_key + recipe->public_key.classical_at;
    key->post_quantum.method = &recipe->post_quantum;
    key->post_quantum.public_key = key->public_key + recipe->public_key.post_quantum_at;
    return true;
}

static bool give_up(struct key *key, const char *reason) {
    clear(key);
    return FAIL("%s: %s", key->recipe->algorithm->name, reason);
}

bool key_generate(struct key *key) {
    const struct recipe *recipe = key->recipe;
    if (!start_afresh(key) ||
        (is_hybrid(recipe) && !recipe->classical.operations->generate(&key->classical)) ||
        !recipe->post_quantum.operations->generate(&key->post_quantum)) {
        return give_up(key, "key generation failed");
    }
    key->has_secret = true;
    return true;
}

bool key_set_public(struct key *key, struct bytes encoded) {
    const struct recipe *recipe = key->recipe;
    if (!start_afresh(key) || encoded.length != recipe->public_key.total_bytes ||
        (has_length_prefix(recipe) && memcmp(encoded.data, key->public_key, LENGTH_PREFIX_BYTES) != 0)) {
        return give_up(key, "the public key has the wrong length");
    }
    memcpy(key->public_key, encoded.data, encoded.length);
    if ((is_hybrid(recipe) && !recipe->classical.operations->check_public(&key->classical)) ||
        !recipe->post_quantum.operations->check_public(&key->post_quantum)) {
        return give_up(key, "the public key is not valid");
    }
    return true;
}

static bool read_private(struct key *key, struct bytes rest) {
    const struct recipe *recipe = key->recipe;
    struct bytes classical;
    if (is_hybrid(recipe) && (!take_classical_part(&rest, &classical) ||
                              !recipe->classical.operations->set_secret(&key->classical, classical))) {
        return false;
    }
    size_t public_bytes = recipe->post_quantum.scheme.sizes.public_key_bytes;
    if (rest.length <= public_bytes) {
        return false;
    }
    struct bytes secret = {rest.data, rest.length - public_bytes};
    memcpy(key->post_quantum.public_key, secret.data + secret.length, public_bytes);
    return recipe->post_quantum.operations->set_secret(&key->post_quantum, secret);
}

bool key_set_private(struct key *key, struct bytes encoded) {
    if (!start_afresh(key) || !read_private(key, encoded)) {
        return give_up(key, "the private key is not valid");
    }
    key->has_secret = true;
    return true;
}

uint8_t *key_get_private(const struct key *key, size_t *length) {
    const struct recipe *recipe = key->recipe;
    size_t classical_bytes = 0;
    size_t secret_bytes = 0;
    size_t public_bytes = recipe->post_quantum.scheme.sizes.public_key_bytes;
    uint8_t *classical = is_hybrid(recipe)
                             ? recipe->classical.operations->get_secret(&key->classical, &classical_bytes)
                             : NULL;
    uint8_t *secret = recipe->post_quantum.operations->get_secret(&key->post_quantum, &secret_bytes);

    size_t secret_at = is_hybrid(recipe) ? LENGTH_PREFIX_BYTES + classical_bytes : 0;
    *length = secret_at + secret_bytes + public_bytes;
    bool has_both = secret != NULL && (classical != NULL || !is_hybrid(recipe));
    uint8_t *encoded = has_both ? OPENSSL_malloc(*length) : NULL;
    if (encoded != NULL) {
        if (classical != NULL) {
            write_length_prefix(encoded, classical_bytes);
            memcpy(encoded + LENGTH_PREFIX_BYTES, classical, classical_bytes);
        }
        memcpy(encoded + secret_at, secret, secret_bytes);
        memcpy(encoded + secret_at + secret_bytes, key->post_quantum.public_key, public_bytes);
    }
    OPENSSL_clear_free(classical, classical_bytes);
    OPENSSL_clear_free(secret, secret_bytes);
    return encoded;
}
