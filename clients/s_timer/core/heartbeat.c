#include "heartbeat.h"

#include "loop.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>

enum { BEAT_NS = 5000000, SHORTEST_PAUSE_NS = 20000000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t last_beat_ns;
static struct pause untaken;

static void note(int64_t from_ns, int64_t until_ns) {
    if (from_ns != 0 && until_ns - from_ns > SHORTEST_PAUSE_NS) {
        untaken.from_ns = untaken.from_ns != 0 && untaken.from_ns < from_ns ? untaken.from_ns : from_ns;
        untaken.until_ns = until_ns;
        /* Both threads may note the same pause. */
        int64_t sum_ns = untaken.still_ns + until_ns - from_ns, span_ns = until_ns - untaken.from_ns;
        untaken.still_ns = sum_ns < span_ns ? sum_ns : span_ns;
    }
}

static void beat(void) {
    int64_t beat_ns = now_ns();
    note(last_beat_ns, beat_ns);
    last_beat_ns = beat_ns;
}

/* A thread of its own, so that a long computation is not taken for a pause. */
static void *keep_beating(void *unused) {
    for (;;) {
        pthread_mutex_lock(&lock);
        beat();
        pthread_mutex_unlock(&lock);
        nanosleep(&(struct timespec){.tv_nsec = BEAT_NS}, NULL);
    }
    return unused;
}

void heartbeat_start(void) {
    pthread_t thread;
    errno = pthread_create(&thread, NULL, keep_beating, NULL);
    if (errno != 0) {
        die("pthread_create");
    }
}

void heartbeat_note_wait(int64_t from_ns) {
    pthread_mutex_lock(&lock);
    note(from_ns, now_ns());
    pthread_mutex_unlock(&lock);
}

struct pause heartbeat_take_pause(void) {
    pthread_mutex_lock(&lock);
    /* After a pause, the caller may wake before the thread does. */
    beat();
    struct pause taken = untaken;
    untaken = (struct pause){0};
    pthread_mutex_unlock(&lock);
    return taken;
}
