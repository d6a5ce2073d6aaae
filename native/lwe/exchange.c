/* Plain LWE. One side publishes P = A*S + E and the other C1 = S1*A + E1. Then V = S1*P + E2 and W = C1*S
 * differ only by noise. */
#include <string.h>

#include "pack.h"
#include "work.h"

enum { KEYGEN_NOISE_TAG = 0x5F, RESPONSE_NOISE_TAG = 0x96, PIECE_WORDS = 256 };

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

/* `count` is at most PIECE_WORDS. */
static void add_noise(const lwe_work *work, lwe_shake *stream, uint16_t *words, size_t count) {
    uint16_t noise[PIECE_WORDS];
    draw_noise(work, stream, noise, count);
    for (size_t i = 0; i < count; i++) {
        words[i] += noise[i];
    }
}

/* Adds noise to work->product and packs it, piece by piece. That lets a paired hash take in the start of a
 * message while the noise for the rest of it is being drawn. */
static void publish(const lwe_work *work, lwe_shake *stream, uint8_t *out) {
    size_t count = NBAR * work->kem->n;
    lwe_paired_hash *paired = stream->paired;
    bool follows = paired && paired->follows_output;
    for (size_t done = 0; done < count; done += PIECE_WORDS) {
        size_t words = count - done < PIECE_WORDS ? count - done : PIECE_WORDS;
        size_t bytes = words / 8 * work->kem->log_q;
        add_noise(work, stream, work->product + done, words);
        lwe_pack(out, work->product + done, words, work->kem->log_q);
        out += bytes;
        if (follows) {
            paired->count += bytes;
        }
    }
}

static void transpose(uint16_t *restrict wide, const uint16_t *restrict tall, size_t n) {
    for (size_t i = 0; i < n; i++) {
        for (size_t k = 0; k < NBAR; k++) {
            wide[k * n + i] = tall[i * NBAR + k];
        }
    }
}

/* Appends P to the seed that is already in `pk`, and leaves S transposed in work->secret. */
void lwe_make_public_key(const lwe_work *work, uint8_t *pk, const uint8_t *noise_seed,
                         lwe_paired_hash *paired) {
    size_t count = NBAR * work->kem->n;
    lwe_shake stream;
    start_noise(work, &stream, KEYGEN_NOISE_TAG, noise_seed);
    stream.paired = paired;
    draw_noise(work, &stream, work->secret, count);
    memset(work->product, 0, unpacked_bytes(work->kem));
    lwe_add_a_s(work, pk);
    publish(work, &stream, pk + LWE_SEED_BYTES);
}

/* Gives C1, packed, and V. `c1` may be work->scratch. A `paired` hash advances with the stream of noise. */
void lwe_respond(const lwe_work *work, uint8_t *c1, uint16_t v[SQUARE], const uint8_t *pk,
                 const uint8_t *noise_seed, lwe_paired_hash *paired) {
    size_t n = work->kem->n, count = NBAR * n;
    lwe_shake stream;
    start_noise(work, &stream, RESPONSE_NOISE_TAG, noise_seed);
    stream.paired = paired;

    /* P comes first, while work->product is still free to pass through. */
    lwe_unpack(work->product, pk + LWE_SEED_BYTES, count, work->kem->log_q);
    transpose(work->scratch, work->product, n);

    draw_noise(work, &stream, work->secret, count);
    memset(v, 0, SQUARE * sizeof *v);
    work->backend->add_strip_s(v, work->secret, work->scratch, n);
    memset(work->product, 0, unpacked_bytes(work->kem));
    lwe_add_s_a(work, pk);
    publish(work, &stream, c1);
    add_noise(work, &stream, v, SQUARE);
}

/* Gives W, from the packed C1 and the S transposed of a secret key. */
void lwe_approximate(const lwe_work *work, uint16_t w[SQUARE], const uint8_t *c1, const uint8_t *st) {
    memcpy(work->secret, st, unpacked_bytes(work->kem));
    lwe_unpack(work->scratch, c1, NBAR * work->kem->n, work->kem->log_q);
    memset(w, 0, SQUARE * sizeof *w);
    work->backend->add_strip_s(w, work->scratch, work->secret, work->kem->n);
}
