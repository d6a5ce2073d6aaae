"""Figures. `gallery` decides which of them a grid gets; `canvas` and `style` are what they share."""
