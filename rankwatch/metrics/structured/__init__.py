"""What trainers write for programs to read: TensorBoard events, tables and JSON. Bytes in, series out; no I/O."""
