"""Background tasks: journalled runs that a DBOS queue hands to workers."""
