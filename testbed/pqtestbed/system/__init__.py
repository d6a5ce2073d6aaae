"""Files, text and processes, as any program needs them."""
