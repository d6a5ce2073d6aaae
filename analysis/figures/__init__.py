"""Figures. `gallery` decides which of them a grid gets; `canvas` holds what they share."""
