/* Plain LWE. One side publishes P = A*S + E and the other C1 = S1*A + E1. Then V = S1*P + E2 and W = C1*S
 * differ only by noise. */
#include <string.h>

#include "pack.h"
#include "work.h"

enum { KEYGEN_NOISE_TAG = 0x5F, RESPONSE_NOISE_TAG = 0x96 };

static void start_noise(const lwe_work *work, lwe_shake *stream, uint8_t tag, const uint8_t *noise_seed) {
    start_hash(work, stream);
    lwe_shake_absorb(stream, &tag, 1);
    lwe_shake_absorb(stream, noise_seed, work->kem->noise_seed_bytes);
    lwe_shake_finish(stream);
}

static void draw_noise(const lwe_work *work, lwe_shake *stream, uint16_t *matrix, size_t count) {
    lwe_shake_squeeze(stream, matrix, count * sizeof *matrix);
    work->backend->sample(matrix, count, work->kem->noise);
}

static void transpose(uint16_t *restrict wide, const uint16_t *restrict tall, size_t n) {
    for (size_t i = 0; i < n; i++) {
        for (size_t k = 0; k < NBAR; k++) {
            wide[k * n + i] = tall[i * NBAR + k];
        }
    }
}

/* Appends P to the seed that is already in `pk`, and leaves S transposed in work->secret. */
void lwe_make_public_key(const lwe_work *work, uint8_t *pk, const uint8_t *noise_seed) {
    size_t count = NBAR * work->kem->n;
    lwe_shake stream;
    start_noise(work, &stream, KEYGEN_NOISE_TAG, noise_seed);
    draw_noise(work, &stream, work->secret, count);
    draw_noise(work, &stream, work->product, count);
    lwe_add_a_s(work, pk);
    lwe_pack(pk + LWE_SEED_BYTES, work->product, count, work->kem->log_q);
}

/* Gives C1, packed, and V. `c1` may be work->scratch. A `passenger` rides on the stream of noise. */
void lwe_respond(const lwe_work *work, uint8_t *c1, uint16_t v[SQUARE], const uint8_t *pk,
                 const uint8_t *noise_seed, lwe_passenger *passenger) {
    size_t n = work->kem->n, count = NBAR * n;
    lwe_shake stream;
    start_noise(work, &stream, RESPONSE_NOISE_TAG, noise_seed);
    stream.passenger = passenger;

    /* P comes first, while work->product is still free to pass through. */
    lwe_unpack(work->product, pk + LWE_SEED_BYTES, count, work->kem->log_q);
    transpose(work->scratch, work->product, n);

    draw_noise(work, &stream, work->secret, count);
    draw_noise(work, &stream, work->product, count);
    draw_noise(work, &stream, v, SQUARE);
    work->backend->add_strip_s(v, work->secret, work->scratch, n);
    lwe_add_s_a(work, pk);
    lwe_pack(c1, work->product, count, work->kem->log_q);
}

/* Gives W, from the packed C1 and the S transposed of a secret key. */
void lwe_approximate(const lwe_work *work, uint16_t w[SQUARE], const uint8_t *c1, const uint8_t *st) {
    memcpy(work->secret, st, unpacked_bytes(work->kem));
    lwe_unpack(work->scratch, c1, NBAR * work->kem->n, work->kem->log_q);
    memset(w, 0, SQUARE * sizeof *w);
    work->backend->add_strip_s(w, work->scratch, work->secret, work->kem->n);
}
