"""One module for each command: EXAMPLES, configure(parser) and run(args), which returns the exit status."""
