"""plan_create, plan_status and plan_execute: plans that are kept, approved and followed."""
