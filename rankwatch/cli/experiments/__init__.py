"""What `pipeline`, `caffe` and `experiments` share."""
