/* What tells one scheme from another. */
#ifndef LWE_PARAMS_H
#define LWE_PARAMS_H

#include "lwe.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "liblwe reads hash output as 16-bit words in place, so it needs a little-endian CPU"
#endif

enum {
    NBAR = 8,             /* the short side of every matrix but A */
    SQUARE = NBAR * NBAR, /* entries of the matrix that carries the key */
    MAX_N = 1344,         /* every n is a multiple of 16 */
    MAX_NOISE_STEPS = 12,
};

/* A sample takes `bits` random bits: a sign, and a number t. Its magnitude is how many steps are below t. */
typedef struct {
    unsigned bits;
    size_t step_count;
    int16_t steps[MAX_NOISE_STEPS];
} lwe_noise;

typedef enum { FRODOKEM, FRODO2016 } lwe_protocol;
typedef enum { A_FROM_AES, A_FROM_SHAKE } lwe_expansion;

struct lwe_kem {
    const char *name;
    lwe_protocol protocol;
    lwe_expansion expansion;
    size_t n;
    unsigned log_q;      /* D */
    unsigned digit_bits; /* B: key bits in each entry */
    const lwe_noise *noise;
    size_t hash_rate_bytes;
    size_t noise_seed_bytes;
    size_t salt_bytes;
};

/* L: the length of the shared secret, and of FrodoKEM's s, u, k and pkh. */
static inline size_t key_bytes(const lwe_kem *kem) {
    return kem->digit_bits * SQUARE / 8;
}

/* An n x 8 or 8 x n matrix on the wire. */
static inline size_t packed_bytes(const lwe_kem *kem) {
    return kem->log_q * kem->n;
}

/* The same in memory, and in a secret key. */
static inline size_t unpacked_bytes(const lwe_kem *kem) {
    return NBAR * kem->n * sizeof(uint16_t);
}

#endif
