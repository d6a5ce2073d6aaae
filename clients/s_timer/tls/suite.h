/* What the client offers, and what it expects to get. */
#ifndef S_TIMER_SUITE_H
#define S_TIMER_SUITE_H

#include "client_hello.h"
#include "core/driver.h"

#include <openssl/ssl.h>
#include <stdbool.h>

/* A NULL or empty string, or a zero code point, leaves that thing at its default or unchecked. */
struct suite_options {
    const char *groups, *sigalgs, *cipher, *server_name, *ca_file;
    const char *client_chain_file, *client_key_file, *client_sigalgs;
    const char *keylog_file;
    const char *expected_chain_file, *expected_group_name;
    const char *expected_keys; /* as chain_keys.h says */
    int expected_group, expected_sigalg;
    int compression; /* as RFC 8879 numbers it */
    bool expect_hello_retry, resume, early_data, browser_hello, ocsp;
    bool merkle; /* if so, `ca_file` is as merkle.h says */
    size_t hello_bytes;
};

struct suite;
/* Gives a ClientHello as some transport would send it. */
typedef BIO *hello_writer(struct suite *);

struct suite {
    SSL_CTX *context;
    const char *unusable_option; /* the name of the member of suite_options that is at fault, or NULL */
    char error[160];
    char *server_name, *expected_group_name, *expected_keys;
    STACK_OF(X509) * expected_chain;
    int expected_group, expected_sigalg, compression;
    bool expect_hello_retry, resume, early_data, mutual, ocsp;
    bool is_incompressible; /* the expected chain, by the compressor asked for */
    SSL_SESSION *ticket;
    FILE *keylog;
    hello_writer *write_hello;
    BIO *client_hello;
    struct hello_padding padding;
};

/* Load our built-in provider and those that OPENSSL_CONF names. */
void suites_init(void);
/* From the fields that are named as the members of `suite_options`. */
struct suite *suite_define(const struct fields *, struct refusal *, hello_writer *);
SSL *suite_new_connection(const struct suite *, bool offer_ticket);
/* Pad the hello to the size wanted. A new ticket changes how much that takes. */
void suite_fit_hello(struct suite *);
/* One ClientHello, made once. Sending it again costs the client nothing, and the server as much as ever. */
size_t client_hello_bytes(struct suite *, const char **bytes);
/* The first reason in OpenSSL's error queue, which is the cause of the rest. */
const char *openssl_reason(void);

#endif
