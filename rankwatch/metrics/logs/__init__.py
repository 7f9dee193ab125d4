"""A run's logs as text: reading, merging and searching them."""
