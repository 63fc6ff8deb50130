"""workbench.yaml: one module per section. The keys are public; the classes are internal."""
