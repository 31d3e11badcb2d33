"""One module for each platform. A source says where its bytes are, and nothing else."""
