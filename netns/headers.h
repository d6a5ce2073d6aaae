// The sizes of a packet's headers, where their fields lie, and what IPv4's and IPv6's have in common.
#ifndef NETNS_HEADERS_H
#define NETNS_HEADERS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    ETHERNET_BYTES = 14,
    SHORTEST_IP_BYTES = 20,
    IP6_BYTES = 40,
    IP6_FRAGMENT_BYTES = 8,
    SHORTEST_TCP_BYTES = 20,
    UDP_BYTES = 8,
};

// Each from the start of its own header.
enum {
    IP_LENGTH = 2,
    IP_FRAGMENT = 6,
    IP_HOPS_LEFT = 8,
    IP_PROTOCOL = 9,
    IP_HEADER_CHECKSUM = 10,
    IP_SOURCE = 12,
    IP_DESTINATION = 16,
    IP6_LENGTH = 4,
    IP6_PROTOCOL = 6,
    IP6_HOPS_LEFT = 7,
    IP6_SOURCE = 8,
    IP6_DESTINATION = 24,
    TCP_SEQUENCE = 4,
    TCP_DATA_OFFSET = 12,
    TCP_FLAGS = 13,
    UDP_LENGTH = 4,
};

// A lane's IPv6 addresses end in its IPv4 ones (lanes.py), so these four bytes tell it under either.
enum { IP6_ADDRESS_TAIL = 12 };
// How those begin. A page's origins end in the same two bytes as their lane's server.
enum { CLIENTS_HALF = 198 << 8 | 18, SERVERS_HALF = 198 << 8 | 19, ORIGINS_BYTE = 10 };
// Cross traffic has this port at both ends, or the next (cross.py). No attempt has one so low.
enum { FIRST_CROSS_PORT = 8, CROSS_PORTS = 2 };

static inline uint32_t read_number(const uint8_t *field, int width) {
    uint32_t number = 0;
    for (int at = 0; at < width; at++) {
        number = number << 8 | field[at];
    }
    return number;
}

static inline void write_number(uint8_t *field, int width, uint32_t number) {
    for (int at = width - 1; at >= 0; at--, number >>= 8) {
        field[at] = (uint8_t)number;
    }
}

// All zero if it is neither IPv4 nor IPv6, or is cut short.
struct ip_header {
    uint8_t version, protocol;
    bool is_later_fragment;
    uint32_t bytes;
    uint32_t source, destination; // The last four bytes of each.
};

static inline struct ip_header read_ip_header(const uint8_t *ip, size_t length) {
    struct ip_header header = {0};
    if (length >= SHORTEST_IP_BYTES && ip[0] >> 4 == 4) {
        header = (struct ip_header){.version = 4,
                                    .protocol = ip[IP_PROTOCOL],
                                    .is_later_fragment = (read_number(&ip[IP_FRAGMENT], 2) & 0x1fff) != 0,
                                    .bytes = 4U * (ip[0] & 0xfU),
                                    .source = read_number(&ip[IP_SOURCE], 4),
                                    .destination = read_number(&ip[IP_DESTINATION], 4)};
    } else if (length >= IP6_BYTES && ip[0] >> 4 == 6) {
        header = (struct ip_header){.version = 6,
                                    .protocol = ip[IP6_PROTOCOL],
                                    .bytes = IP6_BYTES,
                                    .source = read_number(&ip[IP6_SOURCE + IP6_ADDRESS_TAIL], 4),
                                    .destination = read_number(&ip[IP6_DESTINATION + IP6_ADDRESS_TAIL], 4)};
        if (header.protocol == IPPROTO_FRAGMENT && length >= IP6_BYTES + IP6_FRAGMENT_BYTES) {
            header.protocol = ip[IP6_BYTES];
            header.is_later_fragment = read_number(&ip[IP6_BYTES + 2], 2) >> 3 != 0;
            header.bytes += IP6_FRAGMENT_BYTES;
        }
    }
    return SHORTEST_IP_BYTES <= header.bytes && header.bytes <= length ? header : (struct ip_header){0};
}

// The source port in the high half and the destination's in the low, or 0 if it has none.
static inline uint32_t read_ports(const uint8_t *ip, size_t length, struct ip_header header) {
    bool has_ports =
        !header.is_later_fragment && (header.protocol == IPPROTO_TCP || header.protocol == IPPROTO_UDP);
    return has_ports && header.bytes + 4 <= length ? read_number(&ip[header.bytes], 4) : 0;
}

#endif
