# What do post-quantum certificates do to a whole page, in the real Chromium?
# The page is made up. For your own, save a HAR file: see docs/guides/pages.md.
workload: {kind: page, har: typical-page.har}
link: lte
tls:
  - {name: today, like: typical-chain.pem}
  - {name: ML-DSA, sig: mldsa44, like: typical-chain.pem}
percentiles: 50
samples: 20
