/* FrodoKEM and eFrodoKEM: encryption of a random u, made safe against chosen ciphertexts by encrypting again.
 */
#include "pack.h"
#include "secret.h"
#include "work.h"

enum { MAX_KEY_BYTES = LWE_MAX_SHARED_SECRET_BYTES, MAX_NOISE_SEED_BYTES = 64 };

static size_t c2_bytes(const lwe_kem *kem) {
    return kem->log_q * SQUARE / 8;
}

static void hash(const lwe_work *work, uint8_t *out, size_t out_bytes, const uint8_t *in, size_t in_bytes) {
    lwe_shake shake;
    start_hash(work, &shake);
    lwe_shake_absorb(&shake, in, in_bytes);
    lwe_shake_finish(&shake);
    lwe_shake_squeeze(&shake, out, out_bytes);
}

/* v += Encode(u): each B bits of u, lowest first, go to the top of an entry. B bytes fill one row. */
static void add_encoded(const lwe_kem *kem, uint16_t v[SQUARE], const uint8_t *u) {
    unsigned bits = kem->digit_bits;
    for (size_t i = 0; i < NBAR; i++) {
        uint32_t digits = 0;
        memcpy(&digits, u + i * bits, bits);
        for (size_t j = 0; j < NBAR; j++, digits >>= bits) {
            v[i * NBAR + j] += (digits & ((1U << bits) - 1)) << (kem->log_q - bits);
        }
    }
}

/* u = Decode(c2 - w) */
static void decode(const lwe_kem *kem, uint8_t *u, const uint16_t c2[SQUARE], const uint16_t w[SQUARE]) {
    unsigned bits = kem->digit_bits, dropped = kem->log_q - bits;
    for (size_t i = 0; i < NBAR; i++) {
        uint32_t digits = 0;
        for (size_t j = 0; j < NBAR; j++) {
            uint32_t entry = (uint16_t)(c2[i * NBAR + j] - w[i * NBAR + j]);
            digits |= (((entry + (1U << (dropped - 1))) >> dropped) & ((1U << bits) - 1)) << (j * bits);
        }
        memcpy(u + i * bits, &digits, bits);
    }
}

/* The part that encapsulation and decapsulation share. Gives c1, c2 and k. */
static void encrypt(const lwe_work *work, uint8_t *c1, uint8_t *c2, uint8_t *k, const uint8_t *pk,
                    const uint8_t *pkh, const uint8_t *u, const uint8_t *salt, lwe_paired_hash *paired) {
    const lwe_kem *kem = work->kem;
    uint8_t noise_seed[MAX_NOISE_SEED_BYTES];
    lwe_shake shake;
    start_hash(work, &shake);
    lwe_shake_absorb(&shake, pkh, key_bytes(kem));
    lwe_shake_absorb(&shake, u, key_bytes(kem));
    lwe_shake_absorb(&shake, salt, kem->salt_bytes);
    lwe_shake_finish(&shake);
    lwe_shake_squeeze(&shake, noise_seed, kem->noise_seed_bytes);
    lwe_shake_squeeze(&shake, k, key_bytes(kem));

    uint16_t v[SQUARE];
    lwe_respond(work, c1, v, pk, noise_seed, paired);
    add_encoded(kem, v, u);
    lwe_pack(c2, v, SQUARE, kem->log_q);
}

/* H(message), or H(message || k), in two steps, so that most of it can be paired with the noise. Only `ready`
 * bytes of the message exist yet. */
static void start_digest(const lwe_work *work, lwe_paired_hash *digest, const uint8_t *message, size_t ready,
                         size_t total) {
    *digest = (lwe_paired_hash){.permute_pair = work->backend->keccak_pair,
                                .bytes = message,
                                .count = ready,
                                .follows_output = ready < total};
    start_hash(work, &digest->shake);
}

static void finish_digest(const lwe_work *work, uint8_t *out, lwe_paired_hash *digest, const uint8_t *end,
                          const uint8_t *k) {
    lwe_shake_absorb(&digest->shake, digest->bytes, (size_t)(end - digest->bytes));
    if (k) {
        lwe_shake_absorb(&digest->shake, k, key_bytes(work->kem));
    }
    lwe_shake_finish(&digest->shake);
    lwe_shake_squeeze(&digest->shake, out, key_bytes(work->kem));
}

/* coins = s || seedSE || z, and sk = s || pk || S transposed || pkh. */
static void keygen(const lwe_work *work, uint8_t *pk, uint8_t *sk, const uint8_t *coins) {
    const lwe_kem *kem = work->kem;
    size_t length = key_bytes(kem), pk_bytes = lwe_public_key_bytes(kem);
    const uint8_t *noise_seed = coins + length, *z = noise_seed + kem->noise_seed_bytes;
    if (work->kept) {
        memcpy(pk, work->kept->seed, LWE_SEED_BYTES);
    } else {
        hash(work, pk, LWE_SEED_BYTES, z, LWE_SEED_BYTES);
        DECLASSIFY(pk, LWE_SEED_BYTES);
    }
    lwe_paired_hash digest;
    start_digest(work, &digest, pk, LWE_SEED_BYTES, pk_bytes);
    lwe_make_public_key(work, pk, noise_seed, &digest);

    uint8_t *st = sk + length + pk_bytes, *pkh = st + unpacked_bytes(kem);
    memcpy(sk, coins, length);
    memcpy(sk + length, pk, pk_bytes);
    memcpy(st, work->secret, unpacked_bytes(kem));
    finish_digest(work, pkh, &digest, pk + pk_bytes, NULL);
}

/* coins = u || salt, and ct = c1 || c2 || salt. */
static void encaps(const lwe_work *work, uint8_t *ct, uint8_t *ss, const uint8_t *pk, const uint8_t *coins) {
    const lwe_kem *kem = work->kem;
    size_t ct_bytes = lwe_ciphertext_bytes(kem);
    const uint8_t *u = coins, *salt = coins + key_bytes(kem);
    uint8_t *c2 = ct + packed_bytes(kem);
    uint8_t pkh[MAX_KEY_BYTES], k[MAX_KEY_BYTES];
    hash(work, pkh, key_bytes(kem), pk, lwe_public_key_bytes(kem));
    lwe_paired_hash digest;
    start_digest(work, &digest, ct, 0, ct_bytes);
    encrypt(work, ct, c2, k, pk, pkh, u, salt, &digest);
    memcpy(c2 + c2_bytes(kem), salt, kem->salt_bytes);
    finish_digest(work, ss, &digest, ct + ct_bytes, k);
}

static void decaps(const lwe_work *work, uint8_t *ss, const uint8_t *ct, const uint8_t *sk) {
    const lwe_kem *kem = work->kem;
    size_t ct_bytes = lwe_ciphertext_bytes(kem);
    const uint8_t *s = sk, *pk = s + key_bytes(kem), *st = pk + lwe_public_key_bytes(kem);
    const uint8_t *pkh = st + unpacked_bytes(kem);
    const uint8_t *c2 = ct + packed_bytes(kem), *salt = c2 + c2_bytes(kem);

    uint16_t w[SQUARE], c2_entries[SQUARE];
    uint8_t u[MAX_KEY_BYTES];
    lwe_approximate(work, w, ct, st);
    lwe_unpack(c2_entries, c2, SQUARE, kem->log_q);
    decode(kem, u, c2_entries, w);

    uint8_t *c1_again = (uint8_t *)work->scratch, c2_again[2 * SQUARE], k[MAX_KEY_BYTES];
    lwe_paired_hash digest;
    start_digest(work, &digest, ct, ct_bytes, ct_bytes);
    encrypt(work, c1_again, c2_again, k, pk, pkh, u, salt, &digest);

    /* Implicit rejection. Whether it happened is itself a secret. */
    uint64_t changed = difference(ct, c1_again, packed_bytes(kem)) | difference(c2, c2_again, c2_bytes(kem));
    copy_if_nonzero(k, s, key_bytes(kem), changed);
    finish_digest(work, ss, &digest, ct + ct_bytes, k);
}

const lwe_operations lwe_frodokem = {keygen, encaps, decaps};
