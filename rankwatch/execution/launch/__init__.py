"""Starting an attempt on its hosts."""
