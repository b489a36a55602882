"""The sampler for groups that share clusters. docs/maintainers/sampler.md describes a sweep."""
