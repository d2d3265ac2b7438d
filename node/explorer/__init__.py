"""The read-only explorer: pages rendered on the node, with nothing loaded from elsewhere."""
