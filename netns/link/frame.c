#include "frame.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "../headers.h"

_Static_assert(offsetof(struct frame, bytes) ==
                   offsetof(struct frame, offload) + sizeof(struct virtio_net_hdr),
               "no padding may part the offload header from the bytes");

static int lane_of(const struct frame *frame) {
    if (frame->length < ETHERNET_BYTES + SHORTEST_IP_BYTES) {
        return -1;
    }
    // Lane n's server is address n + 1 of 198.19.0.0/16 (lanes.py).
    const uint8_t *server =
        &frame->bytes[ETHERNET_BYTES + (frame->direction == UP ? IP_DESTINATION : IP_SOURCE)];
    return server[0] == 198 && server[1] == 19 ? (server[2] << 8 | server[3]) - 1 : -1;
}

struct frame *frame_new(enum direction direction, const void *offload_and_bytes, uint32_t length) {
    struct frame *frame = malloc(sizeof *frame + length);
    if (frame == NULL) {
        err(EXIT_FAILURE, "malloc");
    }
    frame->length = length;
    frame->unpaced_bytes = 0;
    frame->direction = direction;
    memcpy((uint8_t *)frame + offsetof(struct frame, offload), offload_and_bytes,
           sizeof frame->offload + length);
    frame->lane = lane_of(frame);
    return frame;
}

static bool is_aggregate(const struct frame *frame) {
    return frame->offload.gso_type != VIRTIO_NET_HDR_GSO_NONE && frame->offload.gso_size > 0 &&
           (uint32_t)frame->offload.csum_start + TCP_DATA_OFFSET < frame->length;
}

static bool is_tcp(const struct frame *aggregate) {
    return (aggregate->offload.gso_type & ~VIRTIO_NET_HDR_GSO_ECN) == VIRTIO_NET_HDR_GSO_TCPV4;
}

static uint32_t header_bytes(const struct frame *aggregate) {
    uint32_t transport = aggregate->offload.csum_start;
    if (!is_tcp(aggregate)) {
        return transport + UDP_BYTES;
    }
    return transport + 4 * (aggregate->bytes[transport + TCP_DATA_OFFSET] >> 4);
}

uint32_t frame_wire_bytes(const struct frame *frame) {
    if (!is_aggregate(frame) || header_bytes(frame) >= frame->length) {
        return frame->length;
    }
    uint32_t headers = header_bytes(frame);
    uint32_t further_segments = (frame->length - headers - 1) / frame->offload.gso_size;
    return frame->length + further_segments * headers;
}

// The sender left the checksum to the "hardware", with the pseudo-header's sum in its place.
static void finish_checksum(struct frame *frame) {
    uint32_t field = (uint32_t)frame->offload.csum_start + frame->offload.csum_offset;
    if (!(frame->offload.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM) || field + 2 > frame->length) {
        return;
    }
    uint32_t sum = 0;
    for (uint32_t at = frame->offload.csum_start; at < frame->length; at += 2) {
        sum += (uint32_t)frame->bytes[at] << 8 | (at + 1 < frame->length ? frame->bytes[at + 1] : 0U);
    }
    while (sum >> 16) {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    uint16_t checksum = sum == 0xffff ? 0xffff : (uint16_t)~sum; // To UDP, zero means "unchecked".
    frame->bytes[field] = (uint8_t)(checksum >> 8);
    frame->bytes[field + 1] = (uint8_t)checksum;
}

// Adds to a big-endian field, and returns the carry.
static uint32_t add(uint8_t *field, int width, uint32_t amount) {
    for (int at = width - 1; at >= 0; at--) {
        amount += field[at];
        field[at] = (uint8_t)amount;
        amount >>= 8;
    }
    return amount;
}

static void add_to_checksum(uint8_t *field, uint16_t amount) {
    add(field, 2, add(field, 2, amount));
}

static void remove_first_segment(struct frame *aggregate) {
    uint16_t size = aggregate->offload.gso_size;
    uint32_t headers = header_bytes(aggregate);
    uint8_t *transport = &aggregate->bytes[aggregate->offload.csum_start];
    aggregate->length -= size;
    memmove(&aggregate->bytes[headers], &aggregate->bytes[headers + size], aggregate->length - headers);
    add(&aggregate->bytes[ETHERNET_BYTES + IP_LENGTH], 2, (uint16_t)-size);
    add_to_checksum(&aggregate->bytes[ETHERNET_BYTES + IP_HEADER_CHECKSUM], size);
    // This field holds the pseudo-header's sum, which has the length in it.
    add_to_checksum(&transport[aggregate->offload.csum_offset], (uint16_t)~size);
    if (is_tcp(aggregate)) {
        add(&transport[TCP_SEQUENCE], 4, size);
    } else {
        add(&transport[UDP_LENGTH], 2, (uint16_t)-size);
    }
    if (aggregate->length <= headers + size) {
        aggregate->offload.gso_type = VIRTIO_NET_HDR_GSO_NONE;
        aggregate->offload.gso_size = 0;
        aggregate->offload.hdr_len = 0;
    }
}

void frame_corrupt(struct frame *frame, uint64_t random) {
    if (is_aggregate(frame) && frame->length > header_bytes(frame) + frame->offload.gso_size) {
        // Segmentation would put a good checksum on bad data, so this does what the receiver would.
        remove_first_segment(frame);
        return;
    }
    finish_checksum(frame);
    memset(&frame->offload, 0, sizeof frame->offload);
    frame->bytes[(random >> 3) % frame->length] ^= (uint8_t)(1U << (random & 7));
}
