# Where does QUIC beat TCP, and where does it lose?
#
# Its nginx and its client are built on first use. Each suite differs from the hybrid in one thing.
name: quic
protocol: [tls, quic]
client: browser
link:
  rtt: [20ms, 100ms, 200ms]
  loss: [0%, 1%, 2%, 3%, 5%]
tls:
  - {name: classical, kex: X25519}
  - {name: hybrid, kex: X25519MLKEM768}
  - {name: Frodo, kex: frodo1344aes}
  - {name: ML-DSA, kex: X25519MLKEM768, sig: mldsa44}
percentiles: [50, 95, 99]
effective_samples: 1000
