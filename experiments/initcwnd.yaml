# At what size does a chain cost another round trip, and how far does a larger window move that?
#
# The server sends one initial window, about 14 kB at the default of 10 segments, and then waits
# for an acknowledgement. Padding grows the chain without adding compute time.
name: initcwnd
link:
  rtt: 100ms
tcp:
  initcwnd: [10, 20, 40]
tls:
  kex: X25519MLKEM768
  sig: ecdsa-p256
  padding: {from: 0kB, to: 64kB, step: 4kB}
samples: 100
