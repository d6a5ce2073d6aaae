// An Ethernet frame on its way through the link.
#ifndef LINK_FRAME_H
#define LINK_FRAME_H

#include <linux/virtio_net.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum direction { UP, DOWN, DIRECTIONS };

// `offload` and `bytes` are adjacent, as a packet socket with PACKET_VNET_HDR reads and writes them.
struct frame {
    uint32_t length;
    uint32_t unpaced_bytes; // Its size on the wire while it has yet to meet the rate, else 0.
    int32_t lane;           // The lane whose server address the frame came with, or -1.
    uint16_t direction;
    struct virtio_net_hdr offload;
    uint8_t bytes[];
};

// Copies an offload header and the `length` bytes after it. Release the frame with free().
struct frame *frame_new(enum direction direction, const void *offload_and_bytes, uint32_t length);

// What the frame takes on a wire: each segment of an aggregate repeats the headers.
uint32_t frame_wire_bytes(const struct frame *frame);

// Flips the bit that `random` picks, after the checksum is made, so that the receiver notices.
// An aggregate loses its first segment instead, which is the one that netem damages.
void frame_corrupt(struct frame *frame, uint64_t random);

#endif
