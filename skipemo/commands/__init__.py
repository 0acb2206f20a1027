"""The commands of `run_avec`, and their configs."""
