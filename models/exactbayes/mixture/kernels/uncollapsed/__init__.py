"""The sweep for large data, in which most rows are independent of one another."""
