#include "attempt.h"

#include "loop.h"
#include "script.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

static const int64_t LONGEST_LINGER_NS = 20000000000;

enum phase { WAITING, CONNECTING, EXCHANGING, LINGERING };

struct attempt {
    struct watcher watcher;
    struct attempt_plan plan;
    enum phase phase;
    int fd;
    struct sample sample;
    struct live *live;
    struct player player;
};

static size_t open_count;

size_t attempts_open(void) {
    return open_count;
}

struct sockaddr_storage parse_address(const char *host, int port) {
    union {
        struct sockaddr_storage any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.any = {0}};
    if (inet_pton(AF_INET, host, &address.v4.sin_addr) == 1) {
        address.v4.sin_family = AF_INET;
        address.v4.sin_port = htons((uint16_t)port);
    } else if (inet_pton(AF_INET6, host, &address.v6.sin6_addr) == 1) {
        address.v6.sin6_family = AF_INET6;
        address.v6.sin6_port = htons((uint16_t)port);
    } else {
        die_of_input("not a numeric address", host);
    }
    return address.any;
}

static int64_t deadline_ns(const struct attempt *attempt) {
    return attempt->sample.started_ns + attempt->plan.timeout_ns;
}

static void release(struct attempt *attempt) {
    loop_cancel_timer(&attempt->watcher);
    close(attempt->fd);
    if (attempt->plan.on_closed != NULL) {
        attempt->plan.on_closed(attempt->plan.id);
    }
    free(attempt);
    open_count--;
}

static void finish(struct attempt *attempt, enum outcome outcome) {
    int64_t ended_ns = now_ns();
    struct sample *sample = &attempt->sample;
    sample->outcome = outcome == OK && ended_ns > deadline_ns(attempt) ? TIMEOUT : outcome;
    if (sample->outcome == OK) {
        bool handshake_was_last = sample->handshake_ns != 0 && sample->first_byte_ns == 0;
        sample->total_ns = handshake_was_last ? sample->handshake_ns : ended_ns;
    }
    attempt->plan.on_sample(sample);
    live_free(attempt->live);

    /* Send a FIN and wait for the server's. A reset can be lost, and leaves the server's end open. */
    if (attempt->phase != EXCHANGING || shutdown(attempt->fd, SHUT_WR) != 0 || drain(attempt->fd)) {
        release(attempt);
        return;
    }
    attempt->phase = LINGERING;
    int64_t linger_ns = attempt->plan.timeout_ns;
    loop_set_timer(&attempt->watcher,
                   ended_ns + (linger_ns < LONGEST_LINGER_NS ? linger_ns : LONGEST_LINGER_NS));
}

static enum outcome send_ballast(struct attempt *attempt) {
    const char *hello;
    size_t length = suite_client_hello(attempt->plan.suite, &hello);
    uint64_t *sent = &attempt->sample.bytes_sent;
    ssize_t count = send(attempt->fd, hello + *sent, length - *sent, 0);
    if (count < 0) {
        return errno == EAGAIN ? PENDING : sample_fail_errno(&attempt->sample, TLS_ERROR, errno);
    }
    *sent += (uint64_t)count;
    return *sent == length ? OK : PENDING;
}

static void exchange(struct attempt *attempt) {
    enum outcome outcome = attempt->plan.kind == REPLAY
                               ? player_advance(&attempt->player, attempt->fd, &attempt->sample)
                           : attempt->plan.kind == BALLAST ? send_ballast(attempt)
                                                           : live_advance(attempt->live, &attempt->sample);
    if (outcome != PENDING) {
        finish(attempt, outcome);
        return;
    }
    int64_t busy_until_ns = attempt->player.busy_until_ns;
    bool computing = busy_until_ns != 0 && busy_until_ns < deadline_ns(attempt);
    loop_set_timer(&attempt->watcher, computing ? busy_until_ns : deadline_ns(attempt));
}

static void end_connecting(struct attempt *attempt) {
    int error = 0;
    socklen_t size = sizeof error;
    if (getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &error, &size) != 0) {
        die("getsockopt");
    }
    if (error != 0) {
        /* A reset means that the server had accepted, however soon it followed. */
        bool accepted = error == ECONNRESET || error == EPIPE;
        finish(attempt, sample_fail_errno(&attempt->sample, accepted ? TLS_ERROR : CONNECT_ERROR, error));
        return;
    }
    attempt->sample.tcp_ns = now_ns();
    attempt->phase = EXCHANGING;
    exchange(attempt);
}

static void start(struct attempt *attempt) {
    const struct attempt_plan *plan = &attempt->plan;
    const int on = 1;
    /* Running out of sockets is our own fault, and must not pass for a failure of the server. */
    attempt->fd = socket(plan->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (attempt->fd < 0 || setsockopt(attempt->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0) {
        die("socket");
    }
    if (plan->kind == LIVE || plan->kind == TICKET) {
        attempt->live = live_new(plan->suite, attempt->fd, plan->page_bytes, plan->kind == TICKET);
    }
    attempt->phase = CONNECTING;
    attempt->sample.started_ns = now_ns();
    if (plan->kind != REPLAY && plan->suite->error[0] != '\0') {
        finish(attempt, sample_fail(&attempt->sample, TLS_ERROR, plan->suite->error));
        return;
    }
    if (connect(attempt->fd, (const struct sockaddr *)&plan->address, sizeof plan->address) != 0 &&
        errno != EINPROGRESS) {
        finish(attempt, sample_fail_errno(&attempt->sample, CONNECT_ERROR, errno));
        return;
    }
    loop_watch(&attempt->watcher, attempt->fd);
    loop_set_timer(&attempt->watcher, deadline_ns(attempt));
}

static void on_ready(struct watcher *watcher) {
    struct attempt *attempt = (struct attempt *)watcher;
    if (attempt->phase == CONNECTING) {
        end_connecting(attempt);
    } else if (attempt->phase == EXCHANGING) {
        exchange(attempt);
    } else if (drain(attempt->fd)) {
        release(attempt);
    }
}

static void on_due(struct watcher *watcher) {
    struct attempt *attempt = (struct attempt *)watcher;
    if (attempt->phase == WAITING) {
        start(attempt);
    } else if (attempt->phase == LINGERING) {
        release(attempt);
    } else if (watcher->due_ns >= deadline_ns(attempt)) {
        finish(attempt, TIMEOUT);
    } else {
        exchange(attempt);
    }
}

void attempt_schedule(const struct attempt_plan *plan) {
    struct attempt *attempt = allocate(sizeof *attempt);
    attempt->watcher = (struct watcher){.on_ready = on_ready, .on_due = on_due};
    attempt->plan = *plan;
    attempt->sample = (struct sample){.id = plan->id, .scheduled_ns = plan->start_ns, .group = ""};
    if (plan->kind == REPLAY && !player_start(&attempt->player, plan->script)) {
        die_of_input("an attempt names a script", "there is none with that number");
    }
    open_count++;
    loop_set_timer(&attempt->watcher, plan->start_ns);
}
