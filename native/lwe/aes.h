/* What every back end needs to expand A with AES-128.
 *
 * The block for row i and column j is i || j || zeros, so all that varies lies in one column of the AES
 * state. Round 1 sends each of those four bytes to a column of its own, and round 2 substitutes byte by byte
 * and then mixes linearly. With head(i, j) the state after these two rounds, therefore,
 *
 *     head(i, j) = head(i, 0) ^ (head(0, j) ^ head(0, 0)).
 *
 * The second term is tabulated, which leaves one XOR and eight rounds of the ten for each block. */
#ifndef LWE_AES_H
#define LWE_AES_H

#include "params.h"

enum { AES_ROUNDS = 10, AES_HEAD_ROUNDS = 2, BLOCK_WORDS = 8 };

typedef struct {
    uint32_t column[4];
} lwe_block;

typedef struct {
    _Alignas(64) lwe_block columns[MAX_N / BLOCK_WORDS]; /* filled up to a multiple of four blocks */
    lwe_block keys[AES_ROUNDS + 1];
} lwe_aes;

void lwe_aes_prepare(lwe_aes *aes, const uint8_t *seed, size_t n);

#endif
