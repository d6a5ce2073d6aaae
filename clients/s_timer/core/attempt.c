#include "attempt.h"

#include "loop.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

static const int64_t LONGEST_LINGER_NS = 20000000000;

enum phase { WAITING, RUNNING, ABANDONED, LINGERING };

struct attempt {
    struct watcher watcher;
    struct attempt_plan plan;
    enum phase phase;
    struct connection connection;
    LIST_ENTRY(attempt) others;
};

static size_t open_count;
static LIST_HEAD(, attempt) open_attempts;

size_t attempts_open(void) {
    return open_count;
}

static int64_t deadline_ns(const struct attempt *attempt) {
    return attempt->connection.sample.started_ns + attempt->plan.timeout_ns;
}

static void release(struct attempt *attempt) {
    loop_cancel_timer(&attempt->watcher);
    close(attempt->connection.fd);
    free(attempt->connection.state);
    if (attempt->plan.on_closed != NULL) {
        attempt->plan.on_closed(attempt->plan.id);
    }
    LIST_REMOVE(attempt, others);
    free(attempt);
    open_count--;
}

static void finish(struct attempt *attempt, enum outcome outcome) {
    struct sample *sample = &attempt->connection.sample;
    int64_t ended_ns = sample->total_ns != 0 ? sample->total_ns : now_ns();
    sample->outcome = outcome == OK && ended_ns > deadline_ns(attempt) ? TIMEOUT : outcome;
    if (sample->outcome == OK) {
        bool handshake_was_last = sample->handshake_ns != 0 && sample->first_byte_ns == 0;
        sample->total_ns = handshake_was_last ? sample->handshake_ns : ended_ns;
    }
    bool ran_out = sample->outcome == TIMEOUT && ended_ns > deadline_ns(attempt);
    int64_t failed_ns = ran_out ? deadline_ns(attempt) : ended_ns;
    sample->finished_ns = sample->outcome == OK ? sample->total_ns : failed_ns;
    attempt->plan.on_sample(sample);
    attempt->connection.wake_ns = 0;
    if (attempt->plan.driver->finish(&attempt->connection)) {
        release(attempt);
        return;
    }
    attempt->phase = LINGERING;
    int64_t linger_ns = attempt->plan.timeout_ns;
    int64_t until_ns = ended_ns + (linger_ns < LONGEST_LINGER_NS ? linger_ns : LONGEST_LINGER_NS);
    int64_t wake_ns = attempt->connection.wake_ns;
    loop_set_timer(&attempt->watcher, wake_ns != 0 && wake_ns < until_ns ? wake_ns : until_ns);
}

static uint16_t local_port(int fd) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {0};
    socklen_t size = sizeof address;
    if (getsockname(fd, &address.any, &size) != 0) {
        die("getsockname");
    }
    if (address.any.sa_family == AF_UNIX) {
        return 0;
    }
    return ntohs(address.any.sa_family == AF_INET6 ? address.v6.sin6_port : address.v4.sin_port);
}

static void advance(struct attempt *attempt) {
    enum outcome outcome = attempt->plan.driver->advance(&attempt->connection);
    if (attempt->phase == WAITING) {
        /* Not sooner: a socket that has yet to connect is ready at once. */
        loop_watch(&attempt->watcher, attempt->connection.fd);
        attempt->connection.sample.client_port = local_port(attempt->connection.fd);
        attempt->phase = RUNNING;
    }
    if (outcome != PENDING) {
        finish(attempt, outcome);
        return;
    }
    int64_t wake_ns = attempt->connection.wake_ns;
    bool wakes_first = wake_ns != 0 && wake_ns < deadline_ns(attempt);
    loop_set_timer(&attempt->watcher, wakes_first ? wake_ns : deadline_ns(attempt));
}

static void on_ready(struct watcher *watcher) {
    struct attempt *attempt = (struct attempt *)watcher;
    if (attempt->phase == RUNNING) {
        advance(attempt);
    } else if (attempt->phase == LINGERING && attempt->plan.driver->is_closed(&attempt->connection)) {
        release(attempt);
    }
}

static void on_due(struct watcher *watcher) {
    struct attempt *attempt = (struct attempt *)watcher;
    if ((attempt->phase == RUNNING || attempt->phase == ABANDONED) && attempt->plan.driver->update != NULL) {
        attempt->plan.driver->update(&attempt->connection);
    }
    if (attempt->phase == WAITING) {
        attempt->plan.driver->open(&attempt->connection);
        attempt->connection.sample.started_ns = now_ns();
        advance(attempt);
    } else if (attempt->phase == LINGERING) {
        release(attempt);
    } else if (attempt->phase == ABANDONED) {
        finish(attempt, UNFINISHED);
    } else if (watcher->due_ns >= deadline_ns(attempt)) {
        finish(attempt, TIMEOUT);
    } else {
        advance(attempt);
    }
}

void attempts_abandon(int64_t scheduled_by_ns) {
    struct attempt *attempt;
    LIST_FOREACH(attempt, &open_attempts, others) {
        if (attempt->phase == RUNNING && attempt->plan.start_ns <= scheduled_by_ns) {
            /* By its timer: the loop may still hold an event for it, so it can't be freed here. */
            attempt->phase = ABANDONED;
            loop_set_timer(&attempt->watcher, now_ns());
        }
    }
}

void attempt_schedule(const struct attempt_plan *plan) {
    struct attempt *attempt = allocate(sizeof *attempt);
    attempt->watcher = (struct watcher){.on_ready = on_ready, .on_due = on_due};
    attempt->plan = *plan;
    attempt->connection = (struct connection){
        .settings = plan->settings,
        .address = plan->address,
        .page_bytes = plan->page_bytes,
        .sample = {.id = plan->id, .scheduled_ns = plan->start_ns, .group = ""},
    };
    open_count++;
    LIST_INSERT_HEAD(&open_attempts, attempt, others);
    loop_set_timer(&attempt->watcher, plan->start_ns);
}
