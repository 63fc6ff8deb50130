"""How steps travel between the planner and a model: a module for each wire format."""
