"""From results to a document of blocks, and from that to HTML, PDF and CSV."""
