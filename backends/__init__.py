"""Reaching hosts: transports, the wire protocol and the agent."""
