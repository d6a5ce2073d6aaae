#include "suite.h"

#include "core/loop.h"
#include "merkle.h"
#include "ocsp.h"
#include "provider.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/provider.h>
#include <string.h>

enum { LONGEST_CERTIFICATE_MESSAGE = (1 << 24) - 1 };

static bool given(const char *text) {
    return text != NULL && *text != '\0';
}

static char *copy(const char *text) {
    return given(text) ? OPENSSL_strdup(text) : NULL;
}

const char *openssl_reason(void) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    return reason != NULL ? reason : "no reason given";
}

void suites_init(void) {
    if (OSSL_PROVIDER_add_builtin(NULL, "pqtestbed", pqtestbed_provider_init) != 1 ||
        OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG, NULL) != 1 ||
        OSSL_PROVIDER_load(NULL, "default") == NULL || OSSL_PROVIDER_load(NULL, "pqtestbed") == NULL) {
        fprintf(stderr, "s_timer: could not load the providers: %s\n", openssl_reason());
        exit(1);
    }
}

static STACK_OF(X509) * read_chain(const char *path) {
    BIO *file = BIO_new_file(path, "r");
    if (file == NULL) {
        return NULL;
    }
    STACK_OF(X509) *chain = sk_X509_new_null();
    for (X509 *next; (next = PEM_read_bio_X509(file, NULL, NULL, NULL)) != NULL;) {
        sk_X509_push(chain, next);
    }
    BIO_free(file);
    return chain;
}

static void log_key(const SSL *ssl, const char *line) {
    const struct suite *suite = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    fprintf(suite->keylog, "%s\n", line);
    fflush(suite->keylog);
}

static void refuse(struct suite *suite, const char *option, const char *subject) {
    suite->unusable_option = option;
    snprintf(suite->error, sizeof suite->error, "OpenSSL can't use %s: %s", subject, openssl_reason());
}

static bool open_keylog(struct suite *suite, const char *path) {
    suite->keylog = fopen(path, "ae");
    SSL_CTX_set_keylog_callback(suite->context, log_key);
    return suite->keylog != NULL;
}

/* A libssl that has compressors must not offer them unasked: the hello would grow. */
static bool offer_compression(struct suite *suite) {
    SSL_CTX_set_options(suite->context, SSL_OP_NO_TX_CERTIFICATE_COMPRESSION);
    if (suite->compression == 0) {
        SSL_CTX_set_options(suite->context, SSL_OP_NO_RX_CERTIFICATE_COMPRESSION);
        return true;
    }
    return SSL_CTX_set1_cert_comp_preference(suite->context, &suite->compression, 1) == 1;
}

/* A server sends a chain as it is if it lacks the compressor, and also if the chain would not shrink.
 * To tell the two apart, this compresses the chain as a server does. */
static bool is_incompressible(STACK_OF(X509) * chain, int compression) {
    if (compression == 0 || sk_X509_num(chain) < 1) {
        return false;
    }
    SSL_CTX *server = SSL_CTX_new(TLS_server_method());
    if (server == NULL) {
        die("SSL_CTX_new");
    }
    SSL_CTX_set_security_level(server, 0);
    bool is_loaded = SSL_CTX_use_certificate(server, sk_X509_value(chain, 0)) == 1;
    for (int i = 1; is_loaded && i < sk_X509_num(chain); i++) {
        is_loaded = SSL_CTX_add1_chain_cert(server, sk_X509_value(chain, i)) == 1;
    }
    unsigned char *compressed = NULL;
    size_t plain_bytes = 0;
    size_t bytes =
        is_loaded ? SSL_CTX_get1_compressed_cert(server, compression, &compressed, &plain_bytes) : 0;
    OPENSSL_free(compressed);
    SSL_CTX_free(server);
    return bytes > 0 && bytes >= plain_bytes;
}

static void configure(struct suite *suite, const struct suite_options *options) {
    SSL_CTX *context = suite->context;
    if (given(options->expected_chain_file)) {
        suite->expected_chain = read_chain(options->expected_chain_file);
    }
    ERR_clear_error();
    if (SSL_CTX_set1_groups_list(context, options->groups) != 1) {
        refuse(suite, "groups", options->groups);
    } else if (given(options->sigalgs) && SSL_CTX_set1_sigalgs_list(context, options->sigalgs) != 1) {
        refuse(suite, "sigalgs", options->sigalgs);
    } else if (given(options->cipher) && SSL_CTX_set_ciphersuites(context, options->cipher) != 1) {
        refuse(suite, "cipher", options->cipher);
    } else if (options->merkle ? !merkle_trust(context, options->ca_file)
                               : SSL_CTX_load_verify_file(context, options->ca_file) != 1) {
        refuse(suite, "ca_file", "the root certificate");
    } else if (!offer_compression(suite)) {
        refuse(suite, "compression", "that compressor");
    } else if (given(options->client_sigalgs) &&
               SSL_CTX_set1_client_sigalgs_list(context, options->client_sigalgs) != 1) {
        refuse(suite, "client_sigalgs", options->client_sigalgs);
    } else if (suite->mutual &&
               (SSL_CTX_use_certificate_chain_file(context, options->client_chain_file) != 1 ||
                SSL_CTX_use_PrivateKey_file(context, options->client_key_file, SSL_FILETYPE_PEM) != 1)) {
        refuse(suite, "client_chain_file", "the client's certificate");
    } else if (given(options->expected_chain_file) && suite->expected_chain == NULL) {
        refuse(suite, "expected_chain_file", "the expected chain");
    } else if (given(options->keylog_file) && !open_keylog(suite, options->keylog_file)) {
        refuse(suite, "keylog_file", "the key log");
    } else if (options->ocsp && !ocsp_ask(context)) {
        refuse(suite, "ocsp", "a request for OCSP");
    } else if (!client_hello_configure(context, &suite->padding, options->browser_hello)) {
        refuse(suite, "browser_hello", "this hello");
    } else {
        suite_fit_hello(suite);
        suite->is_incompressible = is_incompressible(suite->expected_chain, suite->compression);
    }
}

static struct suite *suite_new(const struct suite_options *options, hello_writer *write_hello) {
    struct suite *suite = allocate(sizeof *suite);
    *suite = (struct suite){
        .context = SSL_CTX_new(TLS_client_method()),
        .server_name = copy(options->server_name),
        .expected_group_name = copy(options->expected_group_name),
        .expected_keys = copy(options->expected_keys),
        .ocsp = options->ocsp,
        .expected_group = options->expected_group,
        .expected_sigalg = options->expected_sigalg,
        .expect_hello_retry = options->expect_hello_retry,
        .compression = options->compression,
        .resume = options->resume,
        .early_data = options->early_data,
        .mutual = given(options->client_chain_file),
        .write_hello = write_hello,
        .padding = {.wanted_bytes = options->hello_bytes},
    };
    if (suite->context == NULL) {
        die("SSL_CTX_new");
    }
    SSL_CTX_set_app_data(suite->context, suite);
    SSL_CTX_set_min_proto_version(suite->context, TLS1_3_VERSION);
    SSL_CTX_set_verify(suite->context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_max_cert_list(suite->context, LONGEST_CERTIFICATE_MESSAGE);
    SSL_CTX_set_mode(suite->context, SSL_MODE_NO_AUTO_CHAIN);
    /* Weak schemes are measured too. Level 1 still refuses MD5 and SHA-1 signatures. */
    SSL_CTX_set_security_level(suite->context, 1);
    configure(suite, options);
    ERR_clear_error();
    return suite;
}

struct suite *suite_define(const struct fields *fields, struct refusal *refusal, hello_writer *write_hello) {
    const struct suite_options options = {
        .groups = field_text(fields, "groups"),
        .sigalgs = optional_text(fields, "sigalgs"),
        .cipher = optional_text(fields, "cipher"),
        .server_name = field_text(fields, "server_name"),
        .ca_file = field_text(fields, "ca_file"),
        .client_chain_file = optional_text(fields, "client_chain_file"),
        .client_key_file = optional_text(fields, "client_key_file"),
        .client_sigalgs = optional_text(fields, "client_sigalgs"),
        .keylog_file = optional_text(fields, "keylog_file"),
        .expected_chain_file = optional_text(fields, "expected_chain_file"),
        .expected_group_name = optional_text(fields, "expected_group_name"),
        .expected_keys = optional_text(fields, "expected_keys"),
        .ocsp = optional_number(fields, "ocsp", 0) != 0,
        .expected_group = (int)optional_number(fields, "expected_group", 0),
        .expected_sigalg = (int)optional_number(fields, "expected_sigalg", 0),
        .expect_hello_retry = optional_number(fields, "expect_hello_retry", 0) != 0,
        .resume = optional_number(fields, "resume", 0) != 0,
        .early_data = optional_number(fields, "early_data", 0) != 0,
        .compression = (int)optional_number(fields, "compression", 0),
        .merkle = optional_number(fields, "merkle", 0) != 0,
        .browser_hello = optional_number(fields, "browser_hello", 0) != 0,
        .hello_bytes = (size_t)optional_number(fields, "hello_bytes", 0),
    };
    struct suite *suite = suite_new(&options, write_hello);
    *refusal = (struct refusal){.field = suite->unusable_option, .reason = suite->error};
    return suite;
}

static bool is_address(const char *name) {
    struct in6_addr address;
    return inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1;
}

SSL *suite_new_connection(const struct suite *suite, bool offer_ticket) {
    SSL *ssl = SSL_new(suite->context);
    if (ssl == NULL || SSL_set1_host(ssl, suite->server_name) != 1 ||
        (!is_address(suite->server_name) && SSL_set_tlsext_host_name(ssl, suite->server_name) != 1)) {
        die_of_input("could not prepare a connection", openssl_reason());
    }
    if (offer_ticket && suite->ticket != NULL) {
        /* A copy, because OpenSSL marks a session as spent once it has been used. */
        SSL_SESSION *session = SSL_SESSION_dup(suite->ticket);
        SSL_set_session(ssl, session);
        SSL_SESSION_free(session);
    }
    SSL_set_connect_state(ssl);
    return ssl;
}

void suite_fit_hello(struct suite *suite) {
    if (suite->padding.wanted_bytes == 0) {
        return;
    }
    suite->padding.filler_bytes = 0;
    BIO *hello = suite->write_hello(suite);
    client_hello_pad(&suite->padding, BIO_ctrl_pending(hello), suite->early_data);
    BIO_free(hello);
}

size_t client_hello_bytes(struct suite *suite, const char **bytes) {
    if (suite->client_hello == NULL) {
        suite->client_hello = suite->write_hello(suite);
    }
    return (size_t)BIO_get_mem_data(suite->client_hello, bytes);
}
