"""What every taught model is built from: image features, trees, nearest neighbours and the model file."""
