#include "frame.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "../headers.h"

_Static_assert(offsetof(struct frame, bytes) ==
                   offsetof(struct frame, offload) + sizeof(struct virtio_net_hdr),
               "no padding may part the offload header from the bytes");

void frames_push(struct frames *frames, struct frame *frame) {
    frame->next = NULL;
    *(frames->first == NULL ? &frames->first : &frames->last->next) = frame;
    frames->last = frame;
}

struct frame *frames_pop(struct frames *frames) {
    struct frame *frame = frames->first;
    frames->first = frame != NULL ? frame->next : NULL;
    return frame;
}

static int lane_of(const struct frame *frame) {
    if (frame->length < ETHERNET_BYTES) {
        return -1;
    }
    struct ip_header header = read_ip_header(&frame->bytes[ETHERNET_BYTES], frame->length - ETHERNET_BYTES);
    // Lane n's addresses end in n + 1.
    uint32_t server = frame->direction == UP ? header.destination : header.source;
    return server >> 16 == SERVERS_HALF || server >> 24 == ORIGINS_BYTE ? (int)(server & 0xffff) - 1 : -1;
}

static struct frame *allocate_frame(enum direction direction, uint32_t length) {
    struct frame *frame = malloc(sizeof *frame + length);
    if (frame == NULL) {
        err(EXIT_FAILURE, "malloc");
    }
    *frame = (struct frame){.length = length, .lane = -1, .direction = direction};
    return frame;
}

struct frame *frame_new(enum direction direction, const void *offload_and_bytes, uint32_t length) {
    struct frame *frame = allocate_frame(direction, length);
    memcpy((uint8_t *)frame + offsetof(struct frame, offload), offload_and_bytes,
           sizeof frame->offload + length);
    frame->lane = lane_of(frame);
    return frame;
}

struct frame *frame_blank(enum direction direction, uint32_t length) {
    struct frame *frame = allocate_frame(direction, length);
    memset(frame->bytes, 0, length);
    return frame;
}

static bool is_aggregate(const struct frame *frame) {
    return frame->offload.gso_type != VIRTIO_NET_HDR_GSO_NONE && frame->offload.gso_size > 0 &&
           (uint32_t)frame->offload.csum_start + TCP_DATA_OFFSET < frame->length;
}

static bool is_tcp(const struct frame *aggregate) {
    int type = aggregate->offload.gso_type & ~VIRTIO_NET_HDR_GSO_ECN;
    return type == VIRTIO_NET_HDR_GSO_TCPV4 || type == VIRTIO_NET_HDR_GSO_TCPV6;
}

static uint32_t header_bytes(const struct frame *aggregate) {
    uint32_t transport = aggregate->offload.csum_start;
    if (!is_tcp(aggregate)) {
        return transport + UDP_BYTES;
    }
    return transport + 4 * (aggregate->bytes[transport + TCP_DATA_OFFSET] >> 4);
}

uint32_t frame_segments(const struct frame *frame) {
    if (!is_aggregate(frame) || header_bytes(frame) >= frame->length) {
        return 1;
    }
    return 1 + (frame->length - header_bytes(frame) - 1) / frame->offload.gso_size;
}

uint32_t frame_first_segment_bytes(const struct frame *frame) {
    return frame_segments(frame) > 1 ? header_bytes(frame) + frame->offload.gso_size : frame->length;
}

uint32_t frame_wire_bytes(const struct frame *frame) {
    uint32_t further_segments = frame_segments(frame) - 1;
    return frame->length + (further_segments > 0 ? further_segments * header_bytes(frame) : 0);
}

uint16_t internet_checksum(const uint8_t *bytes, size_t length, uint32_t sum) {
    for (size_t at = 0; at < length; at += 2) {
        sum += (uint32_t)bytes[at] << 8 | (at + 1 < length ? bytes[at + 1] : 0U);
    }
    while (sum >> 16) {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    return (uint16_t)~sum;
}

// The pseudo-header's sum is in the checksum's place.
void frame_finish_checksum(struct frame *frame) {
    uint32_t start = frame->offload.csum_start;
    uint32_t field = start + frame->offload.csum_offset;
    if (!(frame->offload.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM) || field + 2 > frame->length) {
        return;
    }
    uint16_t checksum = internet_checksum(&frame->bytes[start], frame->length - start, 0);
    write_number(&frame->bytes[field], 2, checksum == 0 ? 0xffff : checksum); // To UDP, 0 means "unchecked".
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
    uint8_t *ip = &aggregate->bytes[ETHERNET_BYTES];
    if (ip[0] >> 4 == 6) {
        add(&ip[IP6_LENGTH], 2, (uint16_t)-size);
    } else {
        add(&ip[IP_LENGTH], 2, (uint16_t)-size);
        add_to_checksum(&ip[IP_HEADER_CHECKSUM], size);
    }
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
    if (frame_segments(frame) > 1) {
        // Segmentation would put a good checksum on bad data, so this does what the receiver would.
        remove_first_segment(frame);
        return;
    }
    frame_finish_checksum(frame);
    memset(&frame->offload, 0, sizeof frame->offload);
    frame->bytes[(random >> 3) % frame->length] ^= (uint8_t)(1U << (random & 7));
}
