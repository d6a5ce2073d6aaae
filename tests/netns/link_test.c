// The link's queue and shaper, on a clock that the test sets. Usage: link_test CASE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shaper.h"

#define MS INT64_C(1000000)
#define PERCENT INT64_C(10000000)
#define EXPECT(condition) expect(condition, #condition, __LINE__)

enum { MANY = 200000, HEADERS = 66, TCP_START = 34 };

static struct queue queue;
static struct counters counters;
static struct shaper shaper;

static void expect(bool holds, const char *text, int line) {
    if (!holds) {
        printf("line %d: %s\n", line, text);
        exit(EXIT_FAILURE);
    }
}

static bool within_binomial_bounds(uint64_t count, uint64_t trials, double chance) {
    return fabs((double)count - (double)trials * chance) <= 4 * sqrt((double)trials * chance * (1 - chance));
}

// A TCP frame of zeros, which carries `number` in place of a lane.
static struct frame *numbered(int32_t number, uint32_t length) {
    static const uint8_t zeros[sizeof(struct virtio_net_hdr) + 65536];
    struct frame *frame = frame_new(UP, zeros, length);
    frame->lane = number;
    frame->bytes[TCP_START + 12] = 8 << 4;
    frame->offload = (struct virtio_net_hdr){
        .flags = VIRTIO_NET_HDR_F_NEEDS_CSUM, .csum_start = TCP_START, .csum_offset = 16};
    return frame;
}

static struct frame *aggregate(uint32_t payload_bytes) {
    struct frame *frame = numbered(0, HEADERS + payload_bytes);
    frame->offload.gso_type = VIRTIO_NET_HDR_GSO_TCPV4;
    frame->offload.gso_size = 1448;
    return frame;
}

static void shape(struct impairment impairment) {
    shaper_init(&shaper, &impairment, 1, &counters);
}

static void offer(int32_t number, uint32_t length, int64_t at_ns) {
    shaper_offer(&shaper, numbered(number, length), at_ns, &queue);
}

// The number of the frame that leaves at `now_ns`, or -1.
static int32_t take(int64_t now_ns) {
    struct frame *frame = queue_pop(&queue, now_ns);
    int32_t number = frame != NULL ? frame->lane : -1;
    free(frame);
    return number;
}

static void expect_departure(int32_t number, int64_t at_ns) {
    EXPECT(queue_next_ns(&queue) == at_ns);
    EXPECT(take(at_ns - 1) == -1);
    EXPECT(take(at_ns) == number);
}

static void queue_releases_by_time_then_by_turn(void) {
    EXPECT(queue_next_ns(&queue) == NEVER && take(NEVER) == -1);
    for (int32_t number = 0; number < 5000; number++) {
        queue_push(&queue, numbered(number, HEADERS), number * 37 % 100);
    }
    for (int64_t now_ns = 0; now_ns < 100; now_ns++) {
        for (int32_t number = 0; number < 5000; number++) {
            if (number * 37 % 100 == now_ns) {
                expect_departure(number, now_ns);
            }
        }
    }
    EXPECT(queue_next_ns(&queue) == NEVER);
}

static void delay_is_exact_and_holds_any_number(void) {
    shape((struct impairment){.delay_ns = 300 * MS + 1});
    for (int32_t number = 0; number < MANY; number++) {
        offer(number, HEADERS, number);
    }
    for (int32_t number = 0; number < MANY; number++) {
        expect_departure(number, number + 300 * MS + 1);
    }
}

static void rate_serialises_and_saves_up_nothing(void) {
    shape((struct impairment){.delay_ns = 10 * MS, .rate_bps = 1000000});
    offer(0, 1000, 0);
    offer(1, 500, 0);
    offer(2, 1000, 1000 * MS);
    expect_departure(0, 18 * MS);
    expect_departure(1, 22 * MS);
    expect_departure(2, 1018 * MS);
}

static void limit_counts_only_what_the_rate_holds(void) {
    shape((struct impairment){.delay_ns = 100 * MS, .rate_bps = 1000000, .limit = 2});
    const int64_t arrivals_ns[] = {0, 0, 0, 8 * MS - 1, 8 * MS, 8 * MS};
    for (int32_t number = 0; number < 6; number++) {
        offer(number, 1000, arrivals_ns[number]);
    }
    expect_departure(0, 108 * MS);
    expect_departure(1, 116 * MS);
    expect_departure(4, 124 * MS);
    EXPECT(counters.overflowed == 3 && counters.accepted == 6 && counters.lost == 0);
}

static void a_burst_takes_duplicates_too(void) {
    shape((struct impairment){.loss_ppb = 100 * PERCENT, .burst_ns = MS, .duplicate_ppb = 100 * PERCENT});
    offer(0, HEADERS, 0);
    EXPECT(queue.count == 0 && counters.lost == 1);
}

static void jitter_is_uniform(void) {
    shape((struct impairment){.delay_ns = 10 * MS, .jitter_ns = 5 * MS});
    EXPECT(shaper_least_delay_ns(&shaper) == 5 * MS);
    uint64_t tenths[10] = {0};
    for (int32_t number = 0; number < MANY; number++) {
        offer(number, HEADERS, number * 20 * MS);
        int64_t delay_ns = queue_next_ns(&queue) - number * 20 * MS;
        EXPECT(5 * MS <= delay_ns && delay_ns <= 15 * MS && take(NEVER) == number);
        tenths[(delay_ns - 5 * MS) * 10 / (10 * MS + 1)]++;
    }
    for (int tenth = 0; tenth < 10; tenth++) {
        EXPECT(within_binomial_bounds(tenths[tenth], MANY, 0.1));
    }
}

static void losses_are_independent(void) {
    shape((struct impairment){.loss_ppb = 10 * PERCENT});
    uint64_t both_lost = 0;
    for (int32_t pair = 0; pair < MANY; pair++) {
        offer(0, HEADERS, 0);
        offer(1, HEADERS, 0);
        both_lost += take(0) == -1;
        take(0);
    }
    EXPECT(within_binomial_bounds(counters.lost, 2 * (uint64_t)MANY, 0.1));
    EXPECT(within_binomial_bounds(both_lost, MANY, 0.01));
}

static void bursts_have_their_mean_length_and_mean_loss(void) {
    shape((struct impairment){.loss_ppb = 20 * PERCENT, .burst_ns = 100 * MS});
    const int32_t steps = 5000000;
    double bursts = 0;
    bool in_burst = false;
    for (int32_t step = 0; step < steps; step++) {
        offer(0, HEADERS, step * MS);
        bool lost = take(NEVER) == -1;
        bursts += lost && !in_burst;
        in_burst = lost;
    }
    // About 10,000 bursts, so one standard deviation is about 1 % of each figure.
    EXPECT(fabs((double)counters.lost / steps - 0.2) < 0.01);
    EXPECT(fabs((double)counters.lost / bursts - 100) < 5);
    EXPECT(counters.spaced == 1);
}

static void a_burst_ends_while_the_lane_is_quiet(void) {
    shape((struct impairment){.loss_ppb = 20 * PERCENT, .burst_ns = 10 * MS});
    uint64_t lost_twice = 0;
    for (int32_t pair = 0; pair < MANY; pair++) {
        offer(0, HEADERS, pair * 2000 * MS);
        offer(1, HEADERS, pair * 2000 * MS + 1000 * MS);
        lost_twice += take(NEVER) == -1;
        take(NEVER);
    }
    EXPECT(within_binomial_bounds(lost_twice, MANY, 0.04));
    EXPECT(counters.spaced == 2 * (uint64_t)MANY && counters.spaced_lost == counters.lost);
}

static void bursts_at_no_loss_lose_nothing(void) {
    shape((struct impairment){.burst_ns = 10 * MS});
    for (int32_t number = 0; number < 1000; number++) {
        offer(number, HEADERS, number * MS);
        expect_departure(number, number * MS);
    }
}

static void aggregates_count_every_header(void) {
    const uint32_t payloads[] = {1448, 1449, 2896, 14480};
    const uint32_t segments[] = {1, 2, 2, 10};
    for (int i = 0; i < 4; i++) {
        struct frame *frame = aggregate(payloads[i]);
        EXPECT(frame_wire_bytes(frame) == payloads[i] + segments[i] * HEADERS);
        free(frame);
    }
}

static void corruption_comes_after_the_checksum(void) {
    struct frame *frame = numbered(0, HEADERS + 1);
    frame->bytes[HEADERS] = 0x92;
    frame_corrupt(frame, 8 * HEADERS + 1);
    // 0x8000 + 0x9200 folds to 0x1201.
    EXPECT(frame->bytes[TCP_START + 16] == 0xed && frame->bytes[TCP_START + 17] == 0xfe);
    EXPECT(frame->bytes[HEADERS] == 0x90 && frame->offload.flags == 0);
    free(frame);
}

static void corruption_takes_one_segment_of_an_aggregate(void) {
    struct frame *frame = aggregate(2 * 1448 + 1);
    frame->bytes[HEADERS + 1448] = 2;
    frame->bytes[HEADERS + 2 * 1448] = 3;
    memset(&frame->bytes[TCP_START + 4], 0xff, 4);
    frame_corrupt(frame, UINT64_MAX);
    EXPECT(frame->length == HEADERS + 1449 && frame->bytes[HEADERS] == 2);
    EXPECT(frame->offload.gso_type == VIRTIO_NET_HDR_GSO_TCPV4);
    // The sequence number wraps round to 1447.
    EXPECT(memcmp(&frame->bytes[TCP_START + 4], "\0\0\x05\xa7", 4) == 0);
    frame_corrupt(frame, UINT64_MAX);
    EXPECT(frame->length == HEADERS + 1 && frame->bytes[HEADERS] == 3);
    EXPECT(frame->offload.gso_type == VIRTIO_NET_HDR_GSO_NONE);
    free(frame);
}

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(queue_releases_by_time_then_by_turn),
    CASE(delay_is_exact_and_holds_any_number),
    CASE(rate_serialises_and_saves_up_nothing),
    CASE(limit_counts_only_what_the_rate_holds),
    CASE(a_burst_takes_duplicates_too),
    CASE(jitter_is_uniform),
    CASE(losses_are_independent),
    CASE(bursts_have_their_mean_length_and_mean_loss),
    CASE(a_burst_ends_while_the_lane_is_quiet),
    CASE(bursts_at_no_loss_lose_nothing),
    CASE(aggregates_count_every_header),
    CASE(corruption_comes_after_the_checksum),
    CASE(corruption_takes_one_segment_of_an_aggregate),
};

int main(int argc, char **argv) {
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        if (argc == 2 && strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return EXIT_SUCCESS;
        }
    }
    return EXIT_FAILURE;
}
