"""The backbone, the bottleneck, and the encoder and decoder of each recipe."""
