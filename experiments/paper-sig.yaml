# How does loss affect each signature scheme? The whole sweep of the 2020 paper.
#
# Paquin, Stebila and Tamvada, "Benchmarking post-quantum cryptography in TLS", PQCrypto 2020,
# Figures 2, 7 and 8. This is 2.4 million handshakes; lower `samples` for a first look.
name: paper-sig
mode: replay
link:
  rtt: [5.5ms, 31.1ms, 78.6ms, 195.6ms]
  loss: [0%, 0.1%, {from: 0.5%, to: 3%, step: 0.5%}, {from: 4%, to: 20%, step: 1%}]
  rate: 1Gbit
  loss_unit: aggregate      # this and the metrics cache: see `paper-kex`
tcp:
  metrics_cache: true
tls:
  kex: p256_kyber512_90s
  sig: [ecdsa-p256, dilithium2_r2, qteslapi, picnicl1fs]
samples: 6000
