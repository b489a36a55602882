"""The Dirichlet process and priors on partitions."""
