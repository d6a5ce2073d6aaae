#include "tap.h"

#include "core/loop.h"
#include "tls/server_hello.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <string.h>
#include <time.h>

enum { SNAP_BYTES = 512, RECORD_HEADER = 5, NS_PER_S = 1000000000 };

static int tap = -1;
static LIST_HEAD(, observation) observations;

/* Passes SYNs, ServerHellos and outgoing UDP, so that a download can't crowd them out. */
static struct sock_filter filter[] = {
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct iphdr, protocol)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_UDP, 0, 2),
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PKTTYPE),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 13, 14),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_TCP, 0, 13),
    BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),
    BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(struct tcphdr, th_flags)),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TH_SYN, 9, 0),
    /* On past TCP's header, to a handshake record whose first message is of type 2. */
    BPF_STMT(BPF_LD | BPF_B | BPF_IND, 12),
    BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xf0),
    BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 2),
    BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
    BPF_STMT(BPF_MISC | BPF_TAX, 0),
    BPF_STMT(BPF_LD | BPF_H | BPF_IND, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0x1603, 0, 3),
    BPF_STMT(BPF_LD | BPF_B | BPF_IND, RECORD_HEADER),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 2, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SNAP_BYTES),
    BPF_STMT(BPF_RET | BPF_K, 0),
};

static struct observation *observation_of(in_addr_t server) {
    struct observation *observation;
    LIST_FOREACH(observation, &observations, others) {
        if (observation->server == server) {
            break;
        }
    }
    return observation;
}

/* The kernel stamps packets by the wall clock. */
static int64_t to_monotonic_ns(struct timespec stamp) {
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    return now_ns() - (int64_t)(wall.tv_sec - stamp.tv_sec) * NS_PER_S - (wall.tv_nsec - stamp.tv_nsec);
}

static void see(const uint8_t *packet, size_t length, struct timespec stamp) {
    struct iphdr ip;
    struct tcphdr tcp;
    memcpy(&ip, packet, sizeof ip);
    memcpy(&tcp, packet + 4 * ip.ihl, sizeof tcp);
    struct observation *to = observation_of(ip.daddr), *from = observation_of(ip.saddr);
    bool is_udp = ip.protocol == IPPROTO_UDP;
    size_t message_at = 4 * ip.ihl + 4 * tcp.th_off + RECORD_HEADER;
    if (to != NULL && (is_udp || (tcp.th_flags & (TH_SYN | TH_ACK)) == TH_SYN)) {
        if (to->first_ns == 0) {
            to->first_ns = to_monotonic_ns(stamp);
            to->client_port = ntohs(tcp.th_sport);
        }
        to->has_other_flows |= is_udp || to->client_port != ntohs(tcp.th_sport);
    } else if (from != NULL && from->first_ns != 0 && !is_udp && message_at < length) {
        int group = server_hello_group(packet + message_at, length - message_at);
        from->group = group != 0 ? group : from->group;
        from->hello_retry |= is_hello_retry_request(packet + message_at, length - message_at);
    }
}

void tap_read(void) {
    static uint8_t packet[SNAP_BYTES];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
    for (;;) {
        struct iovec data = {packet, sizeof packet};
        struct msghdr message = {
            .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
        ssize_t length = recvmsg(tap, &message, MSG_DONTWAIT);
        const struct cmsghdr *header = length > 0 ? CMSG_FIRSTHDR(&message) : NULL;
        if (header == NULL) {
            break;
        }
        struct timespec stamp;
        memcpy(&stamp, CMSG_DATA(header), sizeof stamp);
        see(packet, (size_t)length, stamp);
    }
    struct tpacket_stats counts;
    socklen_t size = sizeof counts;
    if (getsockopt(tap, SOL_PACKET, PACKET_STATISTICS, &counts, &size) != 0) {
        die("getsockopt");
    }
    struct observation *observation;
    LIST_FOREACH(observation, &observations, others) {
        observation->missed_packets |= counts.tp_drops > 0 && observation->first_ns == 0;
    }
}

static void on_packets(struct watcher *watcher) {
    (void)watcher;
    tap_read();
}

void tap_open(int fd) {
    static struct watcher watcher = {.on_ready = on_packets};
    if (tap == fd) {
        return;
    }
    tap = fd;
    const int on = 1, buffer_bytes = 1 << 24;
    const struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    const struct sockaddr_ll all = {.sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL)};
    if (fcntl(tap, F_SETFD, FD_CLOEXEC) != 0 ||
        setsockopt(tap, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) != 0 ||
        setsockopt(tap, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on) != 0 ||
        setsockopt(tap, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof buffer_bytes) != 0 ||
        bind(tap, (const struct sockaddr *)&all, sizeof all) != 0) {
        die("opening the tap");
    }
    loop_watch(&watcher, tap);
}

bool tap_begin(struct observation *observation) {
    if (observation_of(observation->server) != NULL) {
        return false;
    }
    tap_read();
    LIST_INSERT_HEAD(&observations, observation, others);
    return true;
}

void tap_end(struct observation *observation) {
    LIST_REMOVE(observation, others);
}
