"""Faster ways to compute what the core does: a CPU kernel and a Triton kernel for BoMF, and CUDA graphs."""
