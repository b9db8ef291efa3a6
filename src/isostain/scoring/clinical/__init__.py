"""The clinical scales of nuclear markers, and agreement with a pathologist."""
