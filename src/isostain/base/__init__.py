"""What every other part builds on: errors, progress, safe files and saved values."""
