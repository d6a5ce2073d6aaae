#include "driver.h"

#include "exchange.h"
#include "tcp/tcp.h"

#include <errno.h>

struct state {
    struct tcp tcp;
    struct exchange *exchange;
};

/* With its record header. */
static BIO *write_hello(struct suite *suite) {
    BIO *hello = BIO_new(BIO_s_mem());
    BIO_up_ref(hello);
    SSL *ssl = suite_new_connection(suite, true);
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), hello);
    SSL_do_handshake(ssl);
    SSL_free(ssl);
    return hello;
}

static void *define_suite(const struct fields *fields, struct refusal *refusal) {
    return suite_define(fields, refusal, write_hello);
}

static void open_exchange(struct connection *connection) {
    struct state *state = tcp_open(connection, sizeof *state);
    state->exchange = exchange_new(connection->settings, connection->fd, connection->page_bytes, false);
    if (connection->stretch.slowdown.factor != 0) {
        exchange_slow_down(state->exchange, &connection->stretch);
    }
}

static void open_for_ticket(struct connection *connection) {
    struct state *state = tcp_open(connection, sizeof *state);
    state->exchange = exchange_new(connection->settings, connection->fd, NO_PAGE, true);
}

static enum outcome advance_exchange(struct connection *connection) {
    const struct state *state = connection->state;
    enum outcome outcome = tcp_connect(connection);
    if (outcome == OK && connection->goal != TO_CONNECT) {
        stretch_begin(&connection->stretch);
        outcome = exchange_advance(state->exchange, &connection->sample, connection->goal == TO_SHAKE_HANDS);
    }
    return tcp_count_packets(connection, outcome);
}

static bool finish_exchange(struct connection *connection) {
    const struct state *state = connection->state;
    exchange_free(state->exchange);
    return tcp_finish(connection);
}

static void open_for_hello(struct connection *connection) {
    tcp_open(connection, sizeof(struct tcp));
}

static enum outcome send_hello(struct connection *connection) {
    enum outcome outcome = tcp_connect(connection);
    if (outcome != OK) {
        return outcome;
    }
    const char *hello;
    size_t length = client_hello_bytes(connection->settings, &hello);
    uint64_t *sent = &connection->sample.bytes_sent;
    ssize_t count = send(connection->fd, hello + *sent, length - *sent, 0);
    if (count < 0) {
        return errno == EAGAIN ? PENDING : sample_fail_errno(&connection->sample, TLS_ERROR, errno);
    }
    *sent += (uint64_t)count;
    return *sent == length ? OK : PENDING;
}

const struct driver tls_driver = {
    .name = "tls",
    .define = define_suite,
    .open = open_exchange,
    .advance = advance_exchange,
    .segments_sent = tcp_segments_sent,
    .finish = finish_exchange,
    .is_closed = tcp_is_closed,
};

const struct driver tls_ticket_driver = {
    .name = "tls-ticket",
    .define = define_suite,
    .open = open_for_ticket,
    .advance = advance_exchange,
    .finish = finish_exchange,
    .is_closed = tcp_is_closed,
};

const struct driver tls_hello_driver = {
    .name = "tls-hello",
    .define = define_suite,
    .open = open_for_hello,
    .advance = send_hello,
    .finish = tcp_finish,
    .is_closed = tcp_is_closed,
};
