# How much does the handshake matter once a page follows it?
#
# Paquin, Stebila and Tamvada, "Benchmarking post-quantum cryptography in TLS", PQCrypto 2020,
# Figures 3 and 4. They measured between real data centres; these links have the same RTTs.
name: paper-fetch
mode: replay
link: [dc-near, dc-medium, dc-far, dc-worst]
tls:
  - kex: [P-256, p256_sikep434, p256_kyber512_90s, p256_efrodo640aes]   # SIKE is broken
    sig: ecdsa-p256
  - kex: p256_kyber512_90s
    sig: [dilithium2_r2, qteslapi, picnicl1fs]
workload:
  kind: fetch
  size: [1kB, 10kB, 100kB, 1000kB]
samples: 100
