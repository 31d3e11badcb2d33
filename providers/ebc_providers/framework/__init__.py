"""What the sources share: the command line, decoding, metadata requests and discs."""
