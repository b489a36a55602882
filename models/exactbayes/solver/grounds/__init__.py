"""Whether an integral misses any mass: proofs, and a second route where there is none."""
