"""The list of built-in tools. Being named here, and nothing else, lets a tool run in process."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Group:
    switch: str | None
    """Its key under `capabilities` in the settings."""
    budget: str
    """Its group in the tool budget."""
    tools: str


GROUPS = (
    Group(None, "always", "request_tools"),
    Group("forge", "always", "create-tool"),
    Group("forge", "planning", "self_improve"),
    Group("thinking", "always", "thinking"),
    Group("todo", "always", "todo_read todo_write"),
    Group("memory", "memory", "memory_read memory_write memory_append memory_list memory_delete"),
    Group("knowledge", "memory", "save_to_knowledge_base query_knowledge_base"),
    Group("planning", "planning", "plan_create plan_status plan_execute"),
    Group("reasoning", "planning", "deep_think"),
    Group("files", "sandbox", "read write edit multi_edit ls glob grep bash"),
    Group("web", "web", "web_fetch web_search"),
    Group("delegation", "agents", "delegate delegate_task delegate_parallel"),
    Group("tasks", "agents", "spawn_agent get_task_status get_task_result list_tasks cancel_task"),
    Group("tasks", "agents", "task_status send_to_agent read_agent_inbox"),
)

ALIASES = {"web_fetch": ("fetch-text",)}

ALWAYS_OFFERED = "create-tool request_tools"

RESUMABLE = """
    request_tools thinking todo_read memory_read memory_list query_knowledge_base plan_status
    read ls glob grep web_fetch web_search get_task_status get_task_result list_tasks task_status
    plan_create plan_execute deep_think delegate delegate_task delegate_parallel spawn_agent
"""
"""These only read, or do all their work through `ctx`, so a restart may enter them again."""

POWERS = {
    "memory: read": "memory_read memory_list todo_read query_knowledge_base plan_status",
    "memory: write": "memory_write memory_append memory_delete todo_write save_to_knowledge_base",
    "any tool that its caller may call": """
        plan_execute delegate delegate_task delegate_parallel spawn_agent
    """,
    "background tasks": """
        get_task_status get_task_result list_tasks cancel_task task_status send_to_agent
        read_agent_inbox
    """,
    "proposes tools": "create-tool self_improve",
}
"""Shown beside a built-in's permissions to the reviewer of a tool that calls it."""

UNTRUSTED = "web_fetch web_search query_knowledge_base read_agent_inbox"

DELEGATING = "delegate delegate_task delegate_parallel spawn_agent"
