"""A pretrained ResNet as one layer, whose every convolution is shared among the threads."""
