"""Tissue microarrays: finding and naming cores, maps of cases, and summaries by case."""
