# Does a real sweep work on real netem? `make smoke-vm` runs this in a virtual machine.
#
# It is kept small because the machine is emulated. It runs on any host too.
name: smoke
link:
  rtt: 50ms
  loss: [0%, 5%]
tls:
  kex: [P-256, p256_frodo640aes]
samples: 40
