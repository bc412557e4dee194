"""LossyDL and TLT: one-pass summaries that forget their input."""
