/* How an algorithm is made of halves. */
#ifndef PQTESTBED_RECIPE_H
#define PQTESTBED_RECIPE_H

#include "half.h"

/* A hybrid signature, and its keys, start with the length of the classical part, most significant byte first.
 */
#define LENGTH_PREFIX_BYTES 4

/* Where each half lies in a public key, ciphertext or shared secret. */
struct layout {
    size_t classical_at;
    size_t post_quantum_at;
    size_t total_bytes;
};

struct recipe {
    const struct algorithm *algorithm;
    struct method classical;
    struct method post_quantum;
    struct layout public_key;
    struct layout output; /* of a signature, only the total holds, as a bound */
    struct layout shared_secret;
};

/* Loads the algorithm's code. On failure `recipe->algorithm` stays NULL. */
bool recipe_prepare(struct recipe *recipe, const struct algorithm *algorithm, OSSL_LIB_CTX *library);

static inline bool is_hybrid(const struct recipe *recipe) {
    return recipe->classical.operations != NULL;
}

void write_length_prefix(uint8_t *out, size_t length);
/* Cuts the prefix and the classical part off the front of `rest`. False if they are not all there. */
bool take_classical_part(struct bytes *rest, struct bytes *classical);

#endif
