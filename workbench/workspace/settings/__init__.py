"""The schema of workbench.yaml. Its keys are public, and its classes are internal."""
