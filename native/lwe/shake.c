#include "shake.h"

#include <string.h>

const uint64_t lwe_keccak_round_constants[KECCAK_ROUNDS] = {
    0x0000000000000001, 0x0000000000008082, 0x800000000000808A, 0x8000000080008000, 0x000000000000808B,
    0x0000000080000001, 0x8000000080008081, 0x8000000000008009, 0x000000000000008A, 0x0000000000000088,
    0x0000000080008009, 0x000000008000000A, 0x000000008000808B, 0x800000000000008B, 0x8000000000008089,
    0x8000000000008003, 0x8000000000008002, 0x8000000000000080, 0x000000000000800A, 0x800000008000000A,
    0x8000000080008081, 0x8000000000008080, 0x0000000080000001, 0x8000000080008008,
};

void lwe_shake_start(lwe_shake *shake, lwe_permutation *permute, size_t rate_bytes) {
    *shake = (lwe_shake){.permute = permute, .rate_bytes = rate_bytes};
}

static void xor_into(uint8_t *restrict to, const uint8_t *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        to[i] ^= from[i];
    }
}

static void permute(lwe_shake *shake) {
    lwe_paired_hash *paired = shake->paired;
    if (!paired || !paired->permute_pair || paired->count < paired->shake.rate_bytes) {
        shake->permute(shake->state);
        return;
    }
    size_t block_bytes = paired->shake.rate_bytes;
    xor_into((uint8_t *)paired->shake.state, paired->bytes, block_bytes);
    paired->permute_pair(shake->state, paired->shake.state);
    paired->bytes += block_bytes;
    paired->count -= block_bytes;
}

/* How many of `wanted` bytes the current block takes; moves to the next block if this one is used up. */
static size_t room(lwe_shake *shake, size_t wanted) {
    if (shake->position == shake->rate_bytes) {
        permute(shake);
        shake->position = 0;
    }
    size_t left = shake->rate_bytes - shake->position;
    return wanted < left ? wanted : left;
}

void lwe_shake_absorb(lwe_shake *shake, const uint8_t *bytes, size_t count) {
    while (count > 0) {
        size_t step = room(shake, count);
        xor_into((uint8_t *)shake->state + shake->position, bytes, step);
        shake->position += step;
        bytes += step;
        count -= step;
    }
}

void lwe_shake_finish(lwe_shake *shake) {
    lwe_shake_absorb(shake, &(uint8_t){SHAKE_PAD_FIRST}, 1);
    ((uint8_t *)shake->state)[shake->rate_bytes - 1] ^= SHAKE_PAD_LAST;
    shake->position = shake->rate_bytes;
}

void lwe_shake_squeeze(lwe_shake *shake, void *out, size_t count) {
    uint8_t *bytes = out;
    while (count > 0) {
        size_t step = room(shake, count);
        memcpy(bytes, (uint8_t *)shake->state + shake->position, step);
        shake->position += step;
        bytes += step;
        count -= step;
    }
}
