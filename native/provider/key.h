/* A key of any of our algorithms, and its forms as bytes. */
#ifndef PQTESTBED_KEY_H
#define PQTESTBED_KEY_H

#include "recipe.h"

struct key {
    const struct recipe *recipe;
    uint8_t *public_key; /* as it is sent; the halves point into it. NULL while the key is empty. */
    bool has_secret;
    struct half classical;
    struct half post_quantum;
};

/* An empty key; NULL for a NULL recipe. */
struct key *key_new(const struct recipe *recipe);
void key_free(struct key *key);

/* These replace what the key held, and leave it empty if they fail. */
bool key_generate(struct key *key);
bool key_set_public(struct key *key, struct bytes encoded);
bool key_set_private(struct key *key, struct bytes encoded);

/* The classical secret with its length before it, if there is one; then the post-quantum secret and public
 * keys. For OPENSSL_clear_free. */
uint8_t *key_get_private(const struct key *key, size_t *length);

#endif
