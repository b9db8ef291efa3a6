"""Finding what lies on a slide besides stained tissue."""
