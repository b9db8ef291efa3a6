"""The pages for a pathologist: one for each case, with real names."""
