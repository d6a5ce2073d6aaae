exec curl -fsS --curves X25519 --cacert "$PQTESTBED_CA" "https://$PQTESTBED_HOST:$PQTESTBED_PORT/$PQTESTBED_SIZE"
