"""The default transport: SSH inside our own process, through asyncssh."""

import warnings

# Importing asyncssh names ciphers that cryptography has deprecated. Users can do nothing about it.
warnings.filterwarnings("ignore", module=r"asyncssh\.crypto")
