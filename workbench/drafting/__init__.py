"""Has a model write tools: draft, gate, repair. Internal."""
