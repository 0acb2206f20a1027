"""Features from audio, and their cache."""
