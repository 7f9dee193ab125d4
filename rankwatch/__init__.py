"""Launch, watch, diagnose and kill distributed training."""

__version__ = "0.1.0"
