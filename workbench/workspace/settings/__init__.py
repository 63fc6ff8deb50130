"""workbench.yaml: The keys are public; the classes are internal."""
