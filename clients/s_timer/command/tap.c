#include "tap.h"

#include "core/loop.h"
#include "headers.h"
#include "openings.h"
#include "tls/server_hello.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

/* A ring, since a socket's buffer is too small for a download, and only root may enlarge it. */
enum { FRAME_BYTES = 512, FRAMES = 1 << 14, BLOCK_BYTES = 1 << 16, NS_PER_S = 1000000000 };
/* An encrypted alert has its two bytes, its type and a tag. */
enum { RECORD_HEADER = SSL3_RT_HEADER_LENGTH, ALERT_BYTES = 2 + 1 + 16 };

/* The payload of a TCP packet, of which a frame holds only the first `kept` bytes. */
struct segment {
    uint32_t sequence, length;
    const uint8_t *bytes;
    size_t kept;
};

static int tap = -1;
static uint8_t *ring;
static LIST_HEAD(, observation) observations;

uint32_t address_tail(const struct sockaddr_storage *address) {
    if (address->ss_family == AF_INET6) {
        return read_number(&((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr[IP6_ADDRESS_TAIL], 4);
    }
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);
}

uint32_t origins_beside(uint32_t server) {
    return (uint32_t)ORIGINS_BYTE << 24 | (server & 0xffff);
}

static struct observation *observation_of(uint32_t server) {
    server = server >> 24 == ORIGINS_BYTE ? origins_beside(server) : server;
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

static bool starts_with(struct segment segment, int record_type, int first_byte) {
    return segment.kept > RECORD_HEADER + 1 && segment.bytes[0] == record_type &&
           segment.bytes[1] == SSL3_VERSION_MAJOR && segment.bytes[2] <= TLS1_3_VERSION - SSL3_VERSION &&
           segment.bytes[RECORD_HEADER] == first_byte;
}

static void note_alert(struct flow *flow, struct segment segment) {
    if (flow->stage != NOT_TLS && starts_with(segment, SSL3_RT_ALERT, SSL3_AL_FATAL) &&
        segment.bytes[3] == 0 && segment.bytes[4] == 2) {
        flow->alert = segment.bytes[RECORD_HEADER + 1];
    }
}

/* In TLS 1.3, what a client first encrypts after the ServerHello is an alert or its last flight. In TLS 1.2,
 * Finished follows ChangeCipherSpec. */
static bool is_last_flight(const struct flow *flow, int type, uint32_t length) {
    if (type == SSL3_RT_APPLICATION_DATA) {
        return flow->stage != HELLO_SENT && length > ALERT_BYTES;
    }
    return flow->stage == CIPHER_CHANGED && type == SSL3_RT_HANDSHAKE;
}

static void see_sent(struct flow *flow, struct segment segment) {
    if (flow->stage == NOT_TLS && starts_with(segment, SSL3_RT_HANDSHAKE, SSL3_MT_CLIENT_HELLO) &&
        segment.bytes[RECORD_HEADER + 1] == 0) {
        flow->stage = HELLO_SENT;
        flow->next_record = segment.sequence;
    }
    for (uint32_t at; flow->stage != NOT_TLS && flow->stage != FINISHED &&
                      (at = flow->next_record - segment.sequence) < segment.length;) {
        if (at + RECORD_HEADER > segment.kept) {
            /* The records can't be followed further, so nothing speaks against the handshake. */
            flow->stage = FINISHED;
            return;
        }
        const uint8_t *header = segment.bytes + at;
        uint32_t length = (uint32_t)header[3] << 8 | header[4];
        note_alert(flow, (struct segment){.bytes = header, .kept = segment.kept - at});
        if (is_last_flight(flow, header[0], length)) {
            flow->stage = FINISHED;
            flow->received = 0;
            flow->first_encrypted_bytes = header[0] == SSL3_RT_APPLICATION_DATA ? length : 0;
        } else if (flow->stage == HELLO_ANSWERED && header[0] == SSL3_RT_CHANGE_CIPHER_SPEC) {
            flow->stage = CIPHER_CHANGED;
        }
        flow->next_record += RECORD_HEADER + length;
    }
}

static void receive_up_to(struct flow *flow, uint32_t sequence) {
    int32_t more = (int32_t)(sequence - flow->expected);
    if (flow->is_connected && more > 0) {
        flow->expected = sequence;
        flow->received += more;
    }
}

static void see_received(struct observation *observation, struct flow *flow, struct segment segment) {
    /* What lies beyond a gap counts once the client acknowledges it. */
    if ((int32_t)(segment.sequence - flow->expected) <= 0) {
        receive_up_to(flow, segment.sequence + segment.length);
    }
    note_alert(flow, segment);
    if (flow->stage == HELLO_SENT && starts_with(segment, SSL3_RT_HANDSHAKE, SSL3_MT_SERVER_HELLO)) {
        const uint8_t *message = segment.bytes + RECORD_HEADER;
        int group = server_hello_group(message, segment.kept - RECORD_HEADER);
        bool is_retry = is_hello_retry_request(message, segment.kept - RECORD_HEADER);
        observation->group = group != 0 ? group : observation->group;
        observation->hello_retry |= is_retry;
        flow->stage = is_retry ? HELLO_SENT : HELLO_ANSWERED;
    }
}

static struct flow *flow_of(struct observation *observation, uint32_t server, uint16_t client_port,
                            bool may_add) {
    for (size_t i = observation->flow_count; i-- > 0;) {
        if (observation->flows[i].client_port == client_port && observation->flows[i].server == server) {
            return &observation->flows[i];
        }
    }
    if (!may_add) {
        return NULL;
    }
    observation->flows = resize(observation->flows, observation->flow_count + 1, sizeof(struct flow));
    observation->flows[observation->flow_count] = (struct flow){.server = server, .client_port = client_port};
    return &observation->flows[observation->flow_count++];
}

static void see_tcp(struct observation *observation, uint32_t server, bool is_sent, bool is_new,
                    struct segment segment) {
    struct tcphdr tcp;
    if (segment.kept < sizeof tcp) {
        return;
    }
    memcpy(&tcp, segment.bytes, sizeof tcp);
    uint32_t header = 4U * tcp.th_off;
    bool is_syn = (tcp.th_flags & TH_SYN) != 0, is_ack = (tcp.th_flags & TH_ACK) != 0;
    /* Only a SYN begins one: an earlier attempt's connection may still be closing. */
    bool may_add = observation->is_browser ? is_new : is_sent && is_syn;
    struct flow *flow = flow_of(observation, server, ntohs(is_sent ? tcp.th_sport : tcp.th_dport), may_add);
    if (flow == NULL || segment.kept < header) {
        return;
    }
    segment = (struct segment){ntohl(tcp.th_seq) + is_syn, segment.length - header, segment.bytes + header,
                               segment.kept - header};
    if (is_sent) {
        if (is_ack) {
            receive_up_to(flow, ntohl(tcp.th_ack));
        }
        see_sent(flow, segment);
        return;
    }
    if (is_syn && !flow->is_connected) {
        flow->is_connected = true;
        flow->expected = segment.sequence;
    }
    see_received(observation, flow, segment);
    if ((tcp.th_flags & TH_FIN) != 0 && segment.sequence + segment.length == flow->expected) {
        flow->expected++; /* A FIN has a number, but is no byte of a page. */
    }
}

/* Of every packet that is sent: another client of this namespace may have had the lane before. */
static bool is_new_connection(const struct ip_header *ip, struct segment segment) {
    struct tcphdr tcp;
    struct udphdr udp;
    if (ip->protocol == IPPROTO_TCP && segment.kept >= sizeof tcp) {
        memcpy(&tcp, segment.bytes, sizeof tcp);
        return (tcp.th_flags & TH_SYN) != 0 && is_new_syn(ip->destination, ntohs(tcp.th_sport), tcp.th_seq);
    }
    memcpy(&udp, segment.bytes, sizeof udp);
    return ip->protocol == IPPROTO_UDP && segment.kept > sizeof udp &&
           is_new_datagram(ip->destination, ntohs(udp.uh_sport), segment.bytes[sizeof udp]);
}

static void see(const struct tpacket2_hdr *frame) {
    const uint8_t *packet = (const uint8_t *)frame + frame->tp_net;
    struct ip_header ip = read_ip_header(packet, frame->tp_snaplen);
    uint32_t header = ip.bytes;
    if (ip.version == 0 || frame->tp_snaplen < header + sizeof(struct udphdr)) {
        return;
    }
    uint32_t length = frame->tp_len - header;
    struct segment segment = {0, length, packet + header, frame->tp_snaplen - header};
    const struct sockaddr_ll *link = (const void *)((const uint8_t *)frame + TPACKET_ALIGN(sizeof *frame));
    bool is_new = link->sll_pkttype == PACKET_OUTGOING && is_new_connection(&ip, segment);
    struct observation *to = observation_of(ip.destination),
                       *seen = to != NULL ? to : observation_of(ip.source);
    if (seen == NULL) {
        return;
    }
    uint32_t server = to != NULL ? ip.destination : ip.source;
    if (ip.protocol == IPPROTO_TCP) {
        see_tcp(seen, server, to != NULL, is_new, segment);
    } else if (seen->is_browser) {
        flow_of(seen, server, (uint16_t)(segment.bytes[0] << 8 | segment.bytes[1]), is_new);
    } else if (ip.protocol == IPPROTO_UDP && to != NULL) {
        seen->has_udp = true;
    } else if (ip.protocol == IPPROTO_UDP && seen->has_udp) {
        seen->udp_received += length - (ip.is_later_fragment ? 0 : (uint32_t)sizeof(struct udphdr));
    }
    if (seen->first_ns == 0 && (seen->has_udp || seen->flow_count > 0)) {
        seen->first_ns = to_monotonic_ns((struct timespec){frame->tp_sec, frame->tp_nsec});
    }
}

void tap_read(void) {
    static size_t next;
    struct tpacket_stats counts;
    socklen_t size = sizeof counts;
    for (;; next = (next + 1) % FRAMES) {
        struct tpacket2_hdr *frame = (void *)(ring + next * FRAME_BYTES);
        if ((__atomic_load_n(&frame->tp_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER) == 0) {
            break;
        }
        see(frame);
        __atomic_store_n(&frame->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
    }
    if (getsockopt(tap, SOL_PACKET, PACKET_STATISTICS, &counts, &size) != 0) {
        die("getsockopt");
    }
    struct observation *observation;
    LIST_FOREACH(observation, &observations, others) {
        observation->missed_packets |= counts.tp_drops > 0;
        observation->missed_first_packet |= counts.tp_drops > 0 && observation->first_ns == 0;
    }
}

static void on_packets(struct watcher *watcher) {
    (void)watcher;
    tap_read();
}

/* It would wake us for each of its packets. */
static bool leave_out_cross_traffic(void) {
    enum { BOTH_PORTS = 0x10001 };
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PROTOCOL),
        BPF_STMT(BPF_LDX | BPF_IMM, SHORTEST_IP_BYTES),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IPV6, 0, 1),
        BPF_STMT(BPF_LDX | BPF_IMM, IP6_BYTES),
        BPF_STMT(BPF_LD | BPF_W | BPF_IND, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, BOTH_PORTS * FIRST_CROSS_PORT, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, BOTH_PORTS * (FIRST_CROSS_PORT + 1), 1, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    return setsockopt(tap, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0;
}

void tap_open(int fd) {
    static struct watcher watcher = {.on_ready = on_packets};
    if (tap == fd) {
        return;
    }
    tap = fd;
    const int version = TPACKET_V2;
    const struct tpacket_req shape = {BLOCK_BYTES, FRAMES * FRAME_BYTES / BLOCK_BYTES, FRAME_BYTES, FRAMES};
    const struct sockaddr_ll all = {.sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL)};
    if (fcntl(tap, F_SETFD, FD_CLOEXEC) != 0 || !leave_out_cross_traffic() ||
        setsockopt(tap, SOL_PACKET, PACKET_VERSION, &version, sizeof version) != 0 ||
        setsockopt(tap, SOL_PACKET, PACKET_RX_RING, &shape, sizeof shape) != 0 ||
        bind(tap, (const struct sockaddr *)&all, sizeof all) != 0) {
        die("opening the tap");
    }
    ring = mmap(NULL, (size_t)FRAMES * FRAME_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, tap, 0);
    if (ring == MAP_FAILED) {
        die("mapping the tap");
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
    free(observation->flows);
}
