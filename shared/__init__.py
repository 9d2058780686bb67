"""The write-once layer: what an op is, and every op. It knows no device and no engine."""
