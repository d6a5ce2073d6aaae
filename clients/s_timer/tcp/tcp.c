#include "tcp.h"

#include "core/loop.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>

void *tcp_open(struct connection *connection, size_t state_size) {
    const int on = 1;
    /* Running out of sockets is our own fault, and must not pass for a failure of the server. */
    connection->fd = socket(connection->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection->fd < 0 || setsockopt(connection->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0) {
        die("socket");
    }
    connection->state = allocate(state_size);
    return connection->state;
}

static enum outcome end_connecting(struct connection *connection) {
    int error = 0;
    socklen_t size = sizeof error;
    if (getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &error, &size) != 0) {
        die("getsockopt");
    }
    if (error != 0) {
        /* A reset means that the server had accepted, however soon it followed. */
        bool accepted = error == ECONNRESET || error == EPIPE;
        return sample_fail_errno(&connection->sample, accepted ? TLS_ERROR : CONNECT_ERROR, error);
    }
    connection->sample.tcp_ns = now_ns();
    return OK;
}

enum outcome tcp_connect(struct connection *connection) {
    struct tcp *tcp = connection->state;
    if (tcp->connect_called) {
        return connection->sample.tcp_ns != 0 ? OK : end_connecting(connection);
    }
    tcp->connect_called = true;
    const struct sockaddr *address = (const struct sockaddr *)&connection->address;
    if (connect(connection->fd, address, sizeof connection->address) != 0 && errno != EINPROGRESS) {
        return sample_fail_errno(&connection->sample, CONNECT_ERROR, errno);
    }
    return PENDING;
}

static struct tcp_info info_of(int fd) {
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) {
        die("getsockopt");
    }
    return info;
}

uint32_t tcp_segments_sent(const struct connection *connection) {
    return info_of(connection->fd).tcpi_segs_out;
}

void tcp_end_handshake(struct sample *sample, int fd, uint64_t bytes_sent, uint64_t bytes_received) {
    sample->handshake_ns = now_ns();
    sample->bytes_sent = bytes_sent;
    sample->bytes_received = bytes_received;
    struct tcp_info info = info_of(fd);
    sample->segments_sent = info.tcpi_segs_out;
    sample->handshake_packets = info.tcpi_data_segs_out + info.tcpi_data_segs_in;
}

enum outcome tcp_count_packets(struct connection *connection, enum outcome outcome) {
    if (outcome == OK && connection->page_bytes != NO_PAGE) {
        struct tcp_info info = info_of(connection->fd);
        connection->sample.total_packets = info.tcpi_data_segs_out + info.tcpi_data_segs_in;
    }
    return outcome;
}

/* Send a FIN and wait for the server's. A reset can be lost, and leaves the server's end open. */
bool tcp_finish(struct connection *connection) {
    return connection->sample.tcp_ns == 0 || shutdown(connection->fd, SHUT_WR) != 0 ||
           tcp_drain(connection->fd);
}

bool tcp_is_closed(struct connection *connection) {
    return tcp_drain(connection->fd);
}

bool tcp_drain(int fd) {
    static char unread[1 << 20];
    /* Bounded, so that a peer which never stops sending can't hold the loop. */
    for (int i = 0; i < 64; i++) {
        ssize_t count = recv(fd, unread, sizeof unread, MSG_TRUNC);
        if (count <= 0) {
            return count == 0 || errno != EAGAIN;
        }
    }
    return false;
}
