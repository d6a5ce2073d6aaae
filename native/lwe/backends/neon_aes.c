/* A from the Arm AES instructions. AESE adds its key first and leaves MixColumns to AESMC, so each round here
 * takes the key of the round before. */
#include <arm_neon.h>

#include "kernel.h"

KERNEL uint8x16_t load_block(const lwe_block *block) {
    return vld1q_u8((const uint8_t *)block);
}

KERNEL uint8x16_t aes_round(uint8x16_t block, uint8x16_t previous_key) {
    return vaesmcq_u8(vaeseq_u8(block, previous_key));
}

void lwe_aes_rows_neon(uint16_t *strip, const lwe_aes *aes, size_t first_row, size_t n) {
    uint8x16_t keys[AES_ROUNDS + 1], heads[STRIP_ROWS];
    UNROLLED for (int round = 0; round <= AES_ROUNDS; round++) {
        keys[round] = load_block(&aes->keys[round]);
    }
    UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
        uint8x16_t block = load_block(&(lwe_block){{(uint32_t)(first_row + i)}});
        heads[i] = aes_round(aes_round(block, keys[0]), keys[1]) ^ keys[2];
    }
    for (size_t j = 0; j < n; j += BLOCK_WORDS) {
        uint8x16_t column = load_block(&aes->columns[j / BLOCK_WORDS]), blocks[STRIP_ROWS];
        UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
            blocks[i] = aes_round(heads[i], column);
        }
        UNROLLED for (int round = AES_HEAD_ROUNDS + 2; round < AES_ROUNDS; round++) {
            UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
                blocks[i] = aes_round(blocks[i], keys[round - 1]);
            }
        }
        UNROLLED for (size_t i = 0; i < STRIP_ROWS; i++) {
            vst1q_u8((uint8_t *)(strip + i * n + j),
                     vaeseq_u8(blocks[i], keys[AES_ROUNDS - 1]) ^ keys[AES_ROUNDS]);
        }
    }
}
