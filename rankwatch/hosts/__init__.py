"""Host lists: reading, folding and saving them."""
