"""Finding, outlining and grading nuclei."""
