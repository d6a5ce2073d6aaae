# Does everything work here? A first run of about ten seconds.
#
# With so few samples only the medians mean much. `default` asks the same question properly.
name: quick
link:
  rtt: 30ms
  loss: [0%, 1%]
tls:
  kex: [X25519, X25519MLKEM768, p256_frodo640aes]
samples: 80
# Loose, so that a busy machine passes too. Remove it from a copy whose milliseconds you will quote.
tolerance: 20ms
