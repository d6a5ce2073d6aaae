# How many connections a second can a server take with each lattice key exchange?
#
# Bos et al., "Frodo: Take off the ring!", CCS 2016, Table 5 and Figure V. They used TLS 1.2 and
# Apache on four cores, so compare the ratios between rows, not the figures themselves.
# The handshake's size is bytes_sent + bytes_received of any sample.
name: frodo-table5
tls:
  kex:
    - P-256
    - bcns15
    - newhope2016
    - ntru_ees743ep1
    - frodo2016_recommended
    - p256_bcns15
    - p256_newhope2016
    - p256_ntru_ees743ep1
    - p256_frodo2016_recommended
  sig: [ecdsa-p256, rsa3072]
workload:
  # Connections a second. The paper's runs last 30s each, which makes three hours in all.
  - kind: throughput
    size: [1B, 1KiB, 10KiB, 100KiB]
    duration: 2s
    repeats: 5
  # Time to the first byte of data, on an idle server and on a busy one.
  - kind: fetch
    size: 1B
    load: [0%, 70%]
samples: 200
