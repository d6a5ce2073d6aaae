/* Watches the client's namespace for what a command's connections show of themselves. */
#ifndef S_TIMER_TAP_H
#define S_TIMER_TAP_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

enum tls_stage { NOT_TLS, HELLO_SENT, HELLO_ANSWERED, CIPHER_CHANGED, FINISHED };

/* One TCP connection. */
struct flow {
    uint32_t server;
    uint16_t client_port;
    bool is_connected;
    /* Sequence numbers: of the next byte from the server, and of the client's next TLS record. */
    uint32_t expected, next_record;
    /* Bytes from the server, in order. With TLS, those since the client's Finished. */
    int64_t received;
    enum tls_stage stage;
    uint32_t first_encrypted_bytes; /* of the client's first record under TLS 1.3's handshake keys, or 0 */
    int alert;                      /* a fatal one that was sent in the clear, or 0 */
};

/* Of the packets to and from one server address. It must start zeroed, but for its first two. */
struct observation {
    uint32_t server; /* as `address_tail` gives it */
    /* If so, earlier attempts' connections are left out, and QUIC's are flows too, with only a port. */
    bool is_browser;
    int64_t first_ns;
    struct flow *flows;
    size_t flow_count;
    bool has_udp;
    int64_t udp_received;
    bool missed_packets, missed_first_packet;
    int group; /* of the last ServerHello */
    bool hello_retry;
    LIST_ENTRY(observation) others;
};

/* The last four bytes, which tell a lane's server under IPv4 and IPv6 alike. */
uint32_t address_tail(const struct sockaddr_storage *);
/* As an observation's `server`, it stands for all origins of a page on that server's lane. */
uint32_t origins_beside(uint32_t server);
/* `fd` is an unbound AF_PACKET socket of type SOCK_DGRAM. May be repeated. */
void tap_open(int fd);
/* False while another observation has the same address. */
bool tap_begin(struct observation *);
/* Bring all observations up to date. */
void tap_read(void);
void tap_end(struct observation *);

#endif
