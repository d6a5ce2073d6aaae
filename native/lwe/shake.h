/* SHAKE128 and SHAKE256 (FIPS 202) over a back end's permutation. */
#ifndef LWE_SHAKE_H
#define LWE_SHAKE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SHAKE128_RATE = 168, SHAKE256_RATE = 136, KECCAK_LANES = 25, KECCAK_ROUNDS = 24 };
enum { SHAKE_PAD_FIRST = 0x1F, SHAKE_PAD_LAST = 0x80 };

typedef void lwe_permutation(uint64_t state[KECCAK_LANES]);
typedef void lwe_pair_permutation(uint64_t first[KECCAK_LANES], uint64_t second[KECCAK_LANES]);

typedef struct lwe_paired_hash lwe_paired_hash;

typedef struct {
    uint64_t state[KECCAK_LANES];
    lwe_permutation *permute;
    size_t rate_bytes;
    size_t position;
    lwe_paired_hash *paired; /* or NULL */
} lwe_shake;

/* A second, newly started hash that absorbs one block cheaply whenever the first one permutes. Its owner
 * absorbs whatever is left over. */
struct lwe_paired_hash {
    lwe_shake shake;
    lwe_pair_permutation *permute_pair; /* NULL: everything is left over */
    const uint8_t *bytes;
    size_t count;
    bool follows_output; /* the bytes are still being written, and their writer raises `count` */
};

extern const uint64_t lwe_keccak_round_constants[KECCAK_ROUNDS];

/* Start, absorb any number of times, finish, squeeze any number of times. */
void lwe_shake_start(lwe_shake *shake, lwe_permutation *permute, size_t rate_bytes);
void lwe_shake_absorb(lwe_shake *shake, const uint8_t *bytes, size_t count);
void lwe_shake_finish(lwe_shake *shake);
void lwe_shake_squeeze(lwe_shake *shake, void *out, size_t count);

#endif
