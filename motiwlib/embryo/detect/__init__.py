"""From stacks to candidate nuclei: blobs at every scale, placed and scored by a small network."""
