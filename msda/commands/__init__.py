"""The commands of `run_crosscorpus`, and their configs."""
