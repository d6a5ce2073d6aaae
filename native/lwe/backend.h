/* A back end replaces arithmetic only. Matrices are arrays of words, row by row, and wrap modulo 2^16. */
#ifndef LWE_BACKEND_H
#define LWE_BACKEND_H

#include "aes.h"
#include "params.h"
#include "shake.h"

/* A is made and used in strips of this many rows. */
enum { STRIP_ROWS = 8 };

typedef struct {
    const char *name;
    lwe_permutation *keccak;
    /* The strip of A that begins at `first_row`. */
    void (*aes_rows)(uint16_t *strip, const lwe_aes *aes, size_t first_row, size_t n);
    void (*shake_rows)(uint16_t *strip, const uint8_t *seed, size_t first_row, size_t n);
    /* out (8 x 8) += strip (8 x n) * the transpose of st (8 x n) */
    void (*add_strip_s)(uint16_t *out, const uint16_t *strip, const uint16_t *st, size_t n);
    /* out (8 x n) += s (8 x 8, with rows n words apart) * strip (8 x n) */
    void (*add_s_strip)(uint16_t *out, const uint16_t *s, const uint16_t *strip, size_t n);
    /* Turns random words into noise in place. `count` is a multiple of 64. */
    void (*sample)(uint16_t *words, size_t count, const lwe_noise *noise);
} lwe_backend;

extern const lwe_backend lwe_portable, lwe_avx2, lwe_avx512, lwe_neon, lwe_neon_noaes;

/* NULL if LWE_BACKEND asks for one that can't be had. */
const lwe_backend *lwe_backend_in_use(void);

#endif
