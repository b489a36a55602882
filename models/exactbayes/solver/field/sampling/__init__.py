"""The importance sampler that corrects the approximation, and measures its error."""
