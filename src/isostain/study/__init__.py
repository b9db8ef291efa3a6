"""A study: slides in batches, their transforms and scores, the unattended run and the report."""
