"""BoMF as one fused, threaded CPU kernel. It computes what `reference` does, with the same interface.

The reference makes a pass over memory for each line of PyTorch. The kernel takes a block of patches
through every step while the block is in the processor's nearest cache, and visits only the few non-zero
entries of each code. `kernel` holds the passes, `steps` their parts, `pursuit` OMP, and `simd` the
vector type.
"""

from .launch import backward, forward

__all__ = ["backward", "forward"]
