/* QUIC over a UDP socket. It is a module, which s_timer loads if a run needs it. */
#include "core/loop.h"
#include "session.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

enum {
    /* So that a peer which never stops sending can't hold the loop, nor draw answers for ever. */
    MOST_READS = 64,
    MOST_CLOSES = 4,
    /* The kernel allows as much as net.core.rmem_max. */
    SOCKET_BUFFER_BYTES = 8 << 20,
};

struct state {
    struct session *session;
    bool is_connected;
    /* The next datagram, which a slowed client may have to hold back. */
    uint8_t outgoing[LARGEST_DATAGRAM];
    size_t outgoing_bytes;
    /* Once the session is gone: the datagram that closes the connection. */
    uint8_t closing[LARGEST_DATAGRAM];
    size_t closing_bytes;
    int closes_sent;
};

static uint8_t incoming[UINT16_MAX];

static void *define_settings(const struct fields *fields, struct refusal *refusal) {
    const char *qlog_file = optional_text(fields, "qlog_file");
    struct quic_settings *settings = allocate(sizeof *settings);
    *settings = (struct quic_settings){
        .suite = suite_define(fields, refusal, session_write_hello),
        .datagram_bytes = (size_t)field_number(fields, "datagram"),
        .initcwnd = (uint64_t)field_number(fields, "initcwnd"),
        .initial_rtt_ns = field_number(fields, "initial_rtt_ns"),
        .expect_retry = optional_number(fields, "retry", 0) != 0,
        .qlog_file = qlog_file != NULL ? strdup(qlog_file) : NULL,
    };
    if (settings->datagram_bytes < NGTCP2_MAX_UDP_PAYLOAD_SIZE ||
        settings->datagram_bytes > LARGEST_DATAGRAM || settings->initcwnd == 0 ||
        settings->initial_rtt_ns <= 0) {
        *refusal =
            (struct refusal){"datagram", "the datagram, the window or the initial RTT is out of range"};
    }
    return settings;
}

static void set_option(int fd, int level, int name, int value) {
    if (setsockopt(fd, level, name, &value, sizeof value) != 0) {
        die("setsockopt");
    }
}

static void open_for(struct connection *connection, enum purpose purpose, int64_t page_bytes) {
    /* Running out of sockets is our own fault, and must not pass for a failure of the server. */
    int fd = connection->fd =
        socket(connection->address.ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        die("socket");
    }
    set_option(fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES);
    set_option(fd, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER_BYTES);
    /* RFC 9000, section 14: a datagram must not be fragmented. */
    if (connection->address.ss_family == AF_INET6) {
        set_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO);
    } else {
        set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
    }
    struct state *state = connection->state = allocate(sizeof *state);
    state->session = session_new(connection->settings, purpose, page_bytes, &connection->sample);
}

static void open_to_time(struct connection *connection) {
    open_for(connection, TO_TIME, connection->page_bytes);
}

static void open_for_ticket(struct connection *connection) {
    open_for(connection, TO_GET_TICKET, NO_PAGE);
}

static void open_to_load(struct connection *connection) {
    open_for(connection, TO_LOAD, NO_PAGE);
}

static enum outcome fail_for_socket(struct connection *connection) {
    struct sample *sample = &connection->sample;
    bool was_heard = ((const struct state *)connection->state)->session->flights.datagrams_received > 0;
    return sample_fail_errno(sample,
                             !was_heard                  ? CONNECT_ERROR
                             : sample->handshake_ns == 0 ? TLS_ERROR
                                                         : HTTP_ERROR,
                             errno);
}

static enum outcome advance_session(struct connection *connection) {
    struct state *state = connection->state;
    const struct sockaddr *address = (const struct sockaddr *)&connection->address;
    if (!state->is_connected && connect(connection->fd, address, sizeof connection->address) != 0) {
        return fail_for_socket(connection);
    }
    struct stretch *stretch = &connection->stretch;
    stretch_begin(stretch);
    bool was_sending = state->outgoing_bytes > 0;
    int reads = 0;
    for (; state->is_connected && !was_sending && reads < MOST_READS; reads++) {
        if (stretch_holds(stretch)) {
            return PENDING;
        }
        ssize_t length = read(connection->fd, incoming, sizeof incoming);
        stretch_resume(stretch);
        if (length < 0 && errno == EAGAIN) {
            break;
        }
        if (length < 0) {
            return fail_for_socket(connection);
        }
        session_receive(state->session, incoming, (size_t)length);
    }
    state->is_connected = true;
    if (!was_sending) {
        session_wake(state->session);
        state->outgoing_bytes = session_send(state->session, state->outgoing);
    }
    while (state->outgoing_bytes > 0) {
        stretch_reach_flight(stretch, flights_sent(&state->session->flights));
        if (stretch_holds(stretch)) {
            return PENDING;
        }
        /* If the socket is full, the datagram is lost, and the kernel counts that. */
        if (write(connection->fd, state->outgoing, state->outgoing_bytes) < 0 && errno != EAGAIN &&
            errno != ENOBUFS) {
            return fail_for_socket(connection);
        }
        stretch_resume(stretch);
        state->outgoing_bytes = session_send(state->session, state->outgoing);
    }
    bool may_have_unread = was_sending || reads == MOST_READS;
    connection->wake_ns = may_have_unread ? now_ns() : session_wake_ns(state->session);
    return session_outcome(state->session);
}

static bool send_close(struct connection *connection) {
    struct state *state = connection->state;
    state->closes_sent++;
    return write(connection->fd, state->closing, state->closing_bytes) > 0;
}

/* A server that misses the close holds the connection until its idle timeout, so we stay to repeat it. */
static bool finish_session(struct connection *connection) {
    struct state *state = connection->state;
    int64_t linger_ns;
    state->closing_bytes = session_close(state->session, state->closing, &linger_ns);
    connection->wake_ns = now_ns() + linger_ns;
    return state->closing_bytes == 0 || !send_close(connection);
}

static bool answer_if_heard(struct connection *connection) {
    int reads = 0;
    while (reads < MOST_READS && read(connection->fd, incoming, sizeof incoming) >= 0) {
        reads++;
    }
    if (reads > 0 && ((const struct state *)connection->state)->closes_sent < MOST_CLOSES) {
        return !send_close(connection);
    }
    return false;
}

#define QUIC_DRIVER(its_name, opening)                                                                       \
    &(const struct driver){.name = (its_name),                                                               \
                           .define = define_settings,                                                        \
                           .open = (opening),                                                                \
                           .advance = advance_session,                                                       \
                           .finish = finish_session,                                                         \
                           .is_closed = answer_if_heard}

__attribute__((visibility("default"))) const struct driver *const module_drivers[] = {
    QUIC_DRIVER("quic", open_to_time),
    QUIC_DRIVER("quic-ticket", open_for_ticket),
    QUIC_DRIVER("quic-hello", open_to_load),
    NULL,
};
