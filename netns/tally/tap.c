#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "tap.h"

#include <err.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum {
    BLOCK_BYTES = 128 * 1024,
    SLOT_BYTES = 256,
    SLOTS = 32768,
    CAPTURED_BYTES = 72, // Up to TCP's timestamps, under IPv6.
};

static void set_option(int socket, int level, int name, const void *value, socklen_t size,
                       const char *label) {
    if (setsockopt(socket, level, name, value, size) != 0) {
        err(EXIT_FAILURE, "setsockopt %s", label);
    }
}

// It takes both addresses: one corrupt bit can turn a client's into a server's.
static void keep_to_direction(int socket, bool down) {
    struct sock_filter steps[] = {
        // The first half of the server's goes into A, and the place of the client's into X.
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PROTOCOL),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IPV6, 0, 3),
        BPF_STMT(BPF_LDX | BPF_IMM, (down ? IP6_DESTINATION : IP6_SOURCE) + IP6_ADDRESS_TAIL),
        BPF_STMT(BPF_LD | BPF_H | BPF_ABS, (down ? IP6_SOURCE : IP6_DESTINATION) + IP6_ADDRESS_TAIL),
        BPF_STMT(BPF_JMP | BPF_JA, 2),
        BPF_STMT(BPF_LDX | BPF_IMM, down ? IP_DESTINATION : IP_SOURCE),
        BPF_STMT(BPF_LD | BPF_H | BPF_ABS, down ? IP_SOURCE : IP_DESTINATION),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SERVERS_HALF, 2, 0),
        BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 8),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ORIGINS_BYTE, 0, 3),
        BPF_STMT(BPF_LD | BPF_H | BPF_IND, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CLIENTS_HALF, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, CAPTURED_BYTES),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog filter = {sizeof steps / sizeof steps[0], steps};
    set_option(socket, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter, "SO_ATTACH_FILTER");
}

void tap_open(struct tap *tap, int socket, bool down) {
    tap->socket = socket;
    tap->down = down;
    keep_to_direction(socket, down);
    int version = TPACKET_V2;
    set_option(socket, SOL_PACKET, PACKET_VERSION, &version, sizeof version, "PACKET_VERSION");
    struct tpacket_req request = {BLOCK_BYTES, SLOTS * SLOT_BYTES / BLOCK_BYTES, SLOT_BYTES, SLOTS};
    set_option(socket, SOL_PACKET, PACKET_RX_RING, &request, sizeof request, "PACKET_RX_RING");
    tap->ring = mmap(NULL, (size_t)SLOTS * SLOT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, socket, 0);
    if (tap->ring == MAP_FAILED) {
        err(EXIT_FAILURE, "mmap");
    }
    // On every interface. Only a socket for all protocols sees what goes out.
    struct sockaddr_ll address = {.sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL)};
    if (bind(socket, (struct sockaddr *)&address, sizeof address) != 0) {
        err(EXIT_FAILURE, "bind");
    }
}

// Of all that was captured, but for the word with the hops left and any checksum, which forwarding changes.
static uint64_t fingerprint_of(const uint8_t *ip, size_t length) {
    uint32_t words[CAPTURED_BYTES / 4] = {0};
    memcpy(words, ip, length < sizeof words ? length : sizeof words);
    words[(ip[0] >> 4 == 6 ? IP6_HOPS_LEFT : IP_HOPS_LEFT) / 4] = 0;
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++) {
        hash = (hash ^ hash >> 32 ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return hash;
}

static void see_leaving(struct tap *tap, struct ledger *ledger, uint64_t fingerprint) {
    for (uint64_t back = 1; back <= tap->arrival_count && back <= TAP_ARRIVALS; back++) {
        struct arrival *arrival = &tap->arrivals[(tap->arrival_count - back) % TAP_ARRIVALS];
        if (arrival->fingerprint != fingerprint) {
            continue;
        }
        if (arrival->draw.lost) {
            ledger_mark_passed(ledger, arrival->draw);
            arrival->draw.lost = false;
        } else {
            ledger_add(ledger, arrival->draw); // A duplicate.
        }
        return;
    }
    ledger->missed++;
}

static void see(struct tap *tap, struct ledger *ledger, const struct tpacket2_hdr *slot,
                int64_t (*to_monotonic)(int64_t)) {
    const struct sockaddr_ll *address = (const void *)((const uint8_t *)slot + TPACKET_ALIGN(sizeof *slot));
    const uint8_t *ip = (const uint8_t *)slot + slot->tp_net;
    struct ip_header header = read_ip_header(ip, slot->tp_snaplen);
    size_t lane = (size_t)((tap->down ? header.source : header.destination) & 0xffff) - 1;
    if (lane >= ledger->lanes) {
        return;
    }
    uint64_t fingerprint = fingerprint_of(ip, slot->tp_snaplen);
    if (address->sll_pkttype == PACKET_OUTGOING) {
        see_leaving(tap, ledger, fingerprint);
        return;
    }
    struct draw draw = {.at_ns = to_monotonic((int64_t)slot->tp_sec * 1000000000 + slot->tp_nsec),
                        .lane = (uint16_t)lane,
                        .port = client_port(ip, slot->tp_snaplen, tap->down),
                        .down = tap->down,
                        .lost = true};
    tap->arrivals[tap->arrival_count++ % TAP_ARRIVALS] = (struct arrival){fingerprint, draw};
    ledger_add(ledger, draw);
}

bool tap_read(struct tap *tap, struct ledger *ledger, int64_t (*to_monotonic)(int64_t wall_ns)) {
    // Reading these resets them.
    struct tpacket_stats statistics;
    socklen_t size = sizeof statistics;
    if (getsockopt(tap->socket, SOL_PACKET, PACKET_STATISTICS, &statistics, &size) != 0) {
        err(EXIT_FAILURE, "getsockopt PACKET_STATISTICS");
    }
    tap->slots_filled += statistics.tp_packets - statistics.tp_drops;
    ledger->missed += statistics.tp_drops;
    for (; tap->slots_read < tap->slots_filled; tap->slots_read++) {
        struct tpacket2_hdr *slot = (void *)(tap->ring + tap->slots_read % SLOTS * SLOT_BYTES);
        if (!(__atomic_load_n(&slot->tp_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER)) {
            return false;
        }
        see(tap, ledger, slot, to_monotonic);
        __atomic_store_n(&slot->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
    }
    return true;
}
