/* The order and framing of hybrids, which are those of oqs-provider. */
#include "recipe.h"

#include <string.h>

static const char *classical_digest(unsigned level) {
    if (level <= 1) {
        return "SHA256";
    }
    return level <= 3 ? "SHA384" : "SHA512";
}

static bool post_quantum_goes_first(const struct algorithm *algorithm) {
    return algorithm->classical != NULL && algorithm->classical[0] == 'x' &&
           strncmp(algorithm->source_name, "ML-KEM", strlen("ML-KEM")) == 0;
}

static struct layout lay_out(const struct algorithm *algorithm, size_t classical, size_t post_quantum) {
    size_t prefix = algorithm->kind == KIND_SIG && algorithm->classical != NULL ? LENGTH_PREFIX_BYTES : 0;
    size_t total = prefix + classical + post_quantum;
    if (post_quantum_goes_first(algorithm)) {
        return (struct layout){.classical_at = post_quantum, .post_quantum_at = 0, .total_bytes = total};
    }
    return (struct layout){
        .classical_at = prefix, .post_quantum_at = prefix + classical, .total_bytes = total};
}

static bool find_methods(struct recipe *recipe, const struct algorithm *algorithm, OSSL_LIB_CTX *library) {
    if (algorithm->classical != NULL) {
        if (!openssl_method(&recipe->classical, algorithm->classical, algorithm->kind, library)) {
            return false;
        }
        recipe->classical.digest = classical_digest(algorithm->level);
    }
    if (algorithm->open == NULL) {
        return openssl_method(&recipe->post_quantum, algorithm->source_name, algorithm->kind, library);
    }
    recipe->post_quantum.operations = &scheme_operations;
    return algorithm->open(algorithm, &recipe->post_quantum.scheme);
}

bool recipe_prepare(struct recipe *recipe, const struct algorithm *algorithm, OSSL_LIB_CTX *library) {
    if (!find_methods(recipe, algorithm, library)) {
        return false;
    }
    struct sizes classical = recipe->classical.scheme.sizes;
    struct sizes post_quantum = recipe->post_quantum.scheme.sizes;
    recipe->public_key = lay_out(algorithm, classical.public_key_bytes, post_quantum.public_key_bytes);
    recipe->output = lay_out(algorithm, classical.output_bytes, post_quantum.output_bytes);
    recipe->shared_secret =
        lay_out(algorithm, classical.shared_secret_bytes, post_quantum.shared_secret_bytes);
    recipe->algorithm = algorithm;
    return true;
}

void write_length_prefix(uint8_t *out, size_t length) {
    for (int i = 0; i < LENGTH_PREFIX_BYTES; i++) {
        out[i] = (uint8_t)(length >> (8 * (LENGTH_PREFIX_BYTES - 1 - i)));
    }
}

bool take_classical_part(struct bytes *rest, struct bytes *classical) {
    if (rest->length < LENGTH_PREFIX_BYTES) {
        return false;
    }
    size_t length = 0;
    for (int i = 0; i < LENGTH_PREFIX_BYTES; i++) {
        length = length << 8 | rest->data[i];
    }
    if (length > rest->length - LENGTH_PREFIX_BYTES) {
        return false;
    }
    *classical = (struct bytes){rest->data + LENGTH_PREFIX_BYTES, length};
    *rest = (struct bytes){classical->data + length, rest->length - LENGTH_PREFIX_BYTES - length};
    return true;
}
