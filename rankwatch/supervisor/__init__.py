"""The process that owns a live run: it observes, decides and acts, and answers its clients."""
