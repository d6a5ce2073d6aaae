// The sizes of a packet's headers, and where their fields lie.
#ifndef NETNS_HEADERS_H
#define NETNS_HEADERS_H

enum { ETHERNET_BYTES = 14, SHORTEST_IP_BYTES = 20, UDP_BYTES = 8 };

// Each from the start of its own header.
enum {
    IP_LENGTH = 2,
    IP_FRAGMENT = 6,
    IP_HOPS_LEFT = 8,
    IP_PROTOCOL = 9,
    IP_HEADER_CHECKSUM = 10,
    IP_SOURCE = 12,
    IP_DESTINATION = 16,
    TCP_SEQUENCE = 4,
    TCP_DATA_OFFSET = 12,
    UDP_LENGTH = 4,
};

#endif
