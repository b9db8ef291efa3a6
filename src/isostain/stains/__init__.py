"""Glass, stain vectors, profiles and the transforms between them."""
