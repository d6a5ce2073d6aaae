# Does the server matter? Our nginx, on OpenSSL, beside Caddy, on Go's own TLS.
#
# Caddy is fetched from conda-forge on first use. It has no post-quantum signatures, so padding stands for them.
name: stacks
link:
  rtt: 50ms
  loss: [0%, 1%, 3%]
tls:
  - {name: classical, kex: X25519, hello: browser}
  - {name: ML-KEM, kex: X25519MLKEM768, hello: browser}
  - {name: ML-KEM and a 17 kB chain, kex: X25519MLKEM768, padding: 16500, hello: browser}
server:
  - name: nginx
  - name: Caddy
    package: caddy
    command: |
      export XDG_CONFIG_HOME="$PQTESTBED_SCRATCH" XDG_DATA_HOME="$PQTESTBED_SCRATCH"
      exec caddy run --adapter caddyfile --config - <<'END'
      {
        admin off
        auto_https off
        servers {
          protocols h1
        }
      }
      :{$PQTESTBED_PORT} {
        tls {$PQTESTBED_CHAIN} {$PQTESTBED_KEY}
        root * {$PQTESTBED_PAGES}
        file_server
      }
      END
effective_samples: 1000
