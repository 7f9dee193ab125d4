"""Runs that another machine keeps and supervises, reached over one SSH channel."""
