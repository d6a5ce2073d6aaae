/* The algorithms of a chain's keys, for a server whose certificates we don't have beforehand. */
#ifndef S_TIMER_CHAIN_KEYS_H
#define S_TIMER_CHAIN_KEYS_H

#include <openssl/x509.h>
#include <stdbool.h>

/* `chain` is as verified, leaf first. `names` are separated by colons, leaf first too: rsaBITS, ecdsa-CURVE,
 * or else OpenSSL's name of a key's type. One name alone is only the leaf's. */
bool chain_has_keys(const STACK_OF(X509) * chain, const char *names);
/* Append their names to the string in `text`, as "root > intermediate > leaf". */
void chain_describe_keys(const STACK_OF(X509) * chain, char *text, size_t size);

#endif
