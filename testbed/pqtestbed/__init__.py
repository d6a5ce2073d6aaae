"""Measure what post-quantum TLS costs on an emulated network."""
