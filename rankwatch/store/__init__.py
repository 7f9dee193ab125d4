"""The runs' folders and their locks. docs/storage.md describes them."""
