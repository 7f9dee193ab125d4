"""What `rankwatch caffe` knows about Caffe: bytes in, bytes out, since the files may live on another host.

- `prototxt.parse` reads a file into a `tree.Document`, which can be edited without disturbing the rest.
- `rewrite` and `balance` edit the solver, the nets and the evaluator's model file.
- `fold` merges BatchNorm layers into the weights before them.
- `commands` gives each stage's command.
- `parameters` lists the flags, and `recipe` puts it all together for the stage runner.

Parse and edit every document before writing any, so that a mistake in one leaves nothing half done.
"""
