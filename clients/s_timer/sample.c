#include "sample.h"

#include "loop.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

const char *outcome_name(enum outcome outcome) {
    static const char *const names[] = {"pending",   "ok",       "timeout",    "connect_error",
                                        "tls_error", "mismatch", "http_error", "truncated"};
    return names[outcome];
}

void sample_end_handshake(struct sample *sample, int fd, uint64_t bytes_sent, uint64_t bytes_received) {
    sample->handshake_ns = now_ns();
    sample->bytes_sent = bytes_sent;
    sample->bytes_received = bytes_received;
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0) {
        sample->segments_sent = info.tcpi_segs_out;
    }
}

enum outcome sample_fail(struct sample *sample, enum outcome outcome, const char *detail) {
    snprintf(sample->detail, sizeof sample->detail, "%s", detail);
    /* It may quote the peer, and goes into a tab-separated line. */
    for (char *c = sample->detail; *c != '\0'; c++) {
        if (*c < ' ' || *c > '~') {
            *c = '?';
        }
    }
    return outcome;
}

enum outcome sample_fail_errno(struct sample *sample, enum outcome otherwise, int error) {
    return sample_fail(sample, error == ETIMEDOUT ? TIMEOUT : otherwise,
                       error == 0 ? "the server closed the connection" : strerror(error));
}
