/* A way of connecting. The core keeps the time, and knows no transport and no handshake. */
#ifndef S_TIMER_DRIVER_H
#define S_TIMER_DRIVER_H

#include "fields.h"
#include "sample.h"
#include "stretch.h"

#include <sys/socket.h>

enum { NO_PAGE = -1 };

/* How far a connection is to go. One that has lost a race stops short, with the outcome OK. */
enum goal { TO_THE_END, TO_SHAKE_HANDS, TO_CONNECT };

struct connection {
    void *settings; /* from the driver's `define` */
    struct sockaddr_storage address;
    int64_t page_bytes;
    enum goal goal;
    struct stretch stretch; /* for a driver that computes */
    struct sample sample;

    /* The driver sets these. The core closes the socket, and frees the state. */
    int fd;
    int64_t wake_ns; /* if not 0, advance it then even if its socket is silent */
    void *state;
};

struct refusal {
    const char *field; /* NULL while nothing is refused */
    const char *reason;
};

struct driver {
    const char *name;
    /* Make what many attempts share, or fill in the refusal. */
    void *(*define)(const struct fields *, struct refusal *);
    /* Make the socket and the state, before the clock starts. NULL if it makes no attempts. */
    void (*open)(struct connection *);
    /* Go on until the socket would block (PENDING) or the attempt is over. The first call connects. */
    enum outcome (*advance)(struct connection *);
    /* If not NULL: bring the sample up to date, its start included, before it is timed out or abandoned. */
    void (*update)(struct connection *);
    /* So far. Only a driver that has this races a second connection, and it must heed `goal`. */
    uint32_t (*segments_sent)(const struct connection *);
    /* Begin to close. True if there is nothing to wait for. A `wake_ns` that it sets ends the wait. */
    bool (*finish)(struct connection *);
    /* Asked whenever the socket is ready after that. */
    bool (*is_closed)(struct connection *);
};

#endif
