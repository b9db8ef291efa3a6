"""Focus: where a scan is blurred, and how two scans of a slide differ."""
