/* One operation in progress, and the steps that it is made of. */
#ifndef LWE_WORK_H
#define LWE_WORK_H

#include "backend.h"

struct lwe_matrix {
    const lwe_kem *kem;
    uint8_t seed[LWE_SEED_BYTES];
    _Alignas(64) uint16_t entries[];
};

/* lwe.c owns this, and wipes it and the stack below it afterwards, so the steps need not wipe anything. */
typedef struct {
    const lwe_kem *kem;
    const lwe_backend *backend;
    const lwe_matrix *kept; /* NULL: expand A from its seed */
    uint16_t *secret;       /* S transposed, or S1: 8 x n */
    uint16_t *product;      /* a product with A, then that plus noise: n x 8 or 8 x n */
    uint16_t *scratch;      /* 8 x n: a strip of A, or a matrix on its way from or to the wire */
} lwe_work;

static inline void start_hash(const lwe_work *work, lwe_shake *shake) {
    lwe_shake_start(shake, work->backend->keccak, work->kem->hash_rate_bytes);
}

/* matrix.c: products with A. */
void lwe_expand_matrix(lwe_matrix *matrix, const lwe_backend *backend);
void lwe_add_a_s(const lwe_work *work, const uint8_t *seed); /* product += A * S */
void lwe_add_s_a(const lwe_work *work, const uint8_t *seed); /* product += S1 * A */

/* exchange.c: the approximate agreement on an 8 x 8 matrix that both protocols rest on. */
void lwe_make_public_key(const lwe_work *work, uint8_t *pk, const uint8_t *noise_seed,
                         lwe_paired_hash *paired);
void lwe_respond(const lwe_work *work, uint8_t *c1, uint16_t v[SQUARE], const uint8_t *pk,
                 const uint8_t *noise_seed, lwe_paired_hash *paired);
void lwe_approximate(const lwe_work *work, uint16_t w[SQUARE], const uint8_t *c1, const uint8_t *st);

typedef struct {
    void (*keygen)(const lwe_work *work, uint8_t *pk, uint8_t *sk, const uint8_t *coins);
    void (*encaps)(const lwe_work *work, uint8_t *ct, uint8_t *ss, const uint8_t *pk, const uint8_t *coins);
    void (*decaps)(const lwe_work *work, uint8_t *ss, const uint8_t *ct, const uint8_t *sk);
} lwe_operations;

extern const lwe_operations lwe_frodokem, lwe_frodo2016;

#endif
