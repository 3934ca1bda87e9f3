"""The default network, which measures the noise once and then removes that much."""
