"""The agent's functions, with typed arguments and results. Each module here mirrors one or two of `backends/agent`.

    stacks = await Stacks(fleet, host, wait_s=6).take(attempt.part(index))

A call raises HostError when the host is lost, and NodeError when its agent refuses.
"""
