"""The sampler for groups that share clusters. docs/groups.md describes a sweep."""
