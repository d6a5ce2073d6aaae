/* Watches the client's namespace for what a command's connections show of themselves. */
#ifndef S_TIMER_TAP_H
#define S_TIMER_TAP_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* Of the packets to and from one server address. It must start zeroed, but for that. */
struct observation {
    in_addr_t server;
    int64_t first_ns;
    uint16_t client_port;
    bool has_other_flows, missed_packets;
    int group; /* of the last ServerHello */
    bool hello_retry;
    LIST_ENTRY(observation) others;
};

/* `fd` is an unbound AF_PACKET socket of type SOCK_DGRAM. May be repeated. */
void tap_open(int fd);
/* False while another observation has the same address. */
bool tap_begin(struct observation *);
/* Bring all observations up to date. */
void tap_read(void);
void tap_end(struct observation *);

#endif
