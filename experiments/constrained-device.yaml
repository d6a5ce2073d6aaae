# What does each key exchange cost between two small boards?
#
# After Table 7 of Barton et al.'s study of post-quantum TLS on the Raspberry Pi 3B+: bytes read
# (bytes_received), bytes written (bytes_sent) and time, over 100 Mbit/s Ethernet. The RTT and the
# certificate are assumptions, so compare the differences between rows.
name: constrained-device
mode: replay
link:
  rtt: 0.5ms
  rate: 100Mbit
tls:
  # The versions of 2019. SIKE is broken. The paper names BIKE-1-CCA, which is bike1l3fo, but its
  # bytes are those of bike1l3cpa.
  kex: [kyber768_r2, efrodo976aes, saber, newhope1024cca, ntru_hps4096821, bike1l3fo, bike1l3cpa, sikep610]
  sig: ecdsa-p256
# One factor for all algorithms is an assumption too. For a real board, run
# `pqtestbed primitives NAME... --json > board.json` on it, and write {device: board.json} here.
client: {slowdown: 20}
server: {slowdown: 20}
samples: 100
