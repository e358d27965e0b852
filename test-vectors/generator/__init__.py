"""A second implementation of the signing side of each format. It never calls the Rust core."""
