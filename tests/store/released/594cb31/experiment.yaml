# Written by pqtestbed. To repeat this run: pqtestbed run experiment.yaml --out NEW
name: released
seed: 7
schemes:
  mysig: {kind: sig, public_key: 2kB, signature: 6kB, sign: 1ms, verify: 1ms}
protocol: [tls, quic]
link:
  - {name: near, rtt: 20ms, loss: 1%, weight: 70%}
  - {name: far, rtt: 60ms, loss: 3%, weight: 30%}
tls:
  - {name: today, kex: X25519, like: files/site.pem}
  - {name: modelled, kex: X25519, sig: mysig}
client:
  - {name: ours}
  - {name: curl, command: TOKEN=t0ken-of-a-release sh get.sh}
percentiles: [50, 75]
effective_samples: 20
timeout: 4s
tolerance: 50ms
