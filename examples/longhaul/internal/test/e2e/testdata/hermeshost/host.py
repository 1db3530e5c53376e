"""Loads a plugin and calls it as Hermes v0.20.0 does. Usage: host.py PLUGIN_DIR PROFILE

Each line of input is a request, and gets one line of JSON in reply.
"""

import importlib.util
import json
import sys

SESSION = "20260818_101500_a1b2c3"
COMMON = {"session_id": SESSION, "task_id": "u", "turn_id": SESSION + ":u:2756a64a", "telemetry_schema_version": "hermes.observer.v1"}
tools, schemas, hooks, commands, history = {}, [], {}, {}, []


class Context:
    profile_name = sys.argv[2]

    def register_tool(self, name, toolset, schema, handler, check_fn=None, requires_env=None, is_async=False, description="", emoji="", override=False):
        assert schema["name"] == name
        tools[name] = handler
        schemas.append(schema)

    def register_hook(self, hook_name, callback):
        hooks[hook_name] = callback

    def register_command(self, name, handler, description="", args_hint=""):
        commands[name] = handler


def after_tool(name, text, result="{}", status="ok"):
    hooks["post_tool_call"](
        tool_name=name, args=json.loads(text), result=result, tool_call_id="call_2", api_request_id="t:api:1", duration_ms=0,
        status=status, error_type=None, error_message=None, middleware_trace=[], **COMMON)
    return result


def turn(_, text):
    history.append({"role": "user", "content": text})
    answer = hooks["pre_llm_call"](
        user_message=text, conversation_history=list(history), is_first_turn=len(history) == 1, model="mock-model", platform="cli",
        parent_session_id="", sender_id="", **COMMON)
    context = answer["context"] if answer else ""
    history[-1]["api_content"] = text + "\n\n" + context
    history.append({"role": "assistant", "content": "Done.", "timestamp": 1787048100.63, "finish_reason": "stop"})
    return context


def compress(*_):
    history[:] = [{"role": "user", "content": "[CONTEXT COMPACTION] " + json.dumps(history)}]
    return ""


ACTIONS = {
    "schemas": lambda *_: json.dumps(schemas),
    "turn": turn,
    "compress": compress,
    "tool": lambda name, text: after_tool(name, text, tools[name](json.loads(text), task_id="u", session_id=SESSION, user_task=None)),
    "builtin": after_tool,
    "failed builtin": lambda name, text: after_tool(name, text, status="error"),
    "command": lambda name, text: commands[name](text),
}

spec = importlib.util.spec_from_file_location("hermes_plugins.longhaul", sys.argv[1] + "/__init__.py", submodule_search_locations=[sys.argv[1]])
plugin = importlib.util.module_from_spec(spec)
spec.loader.exec_module(plugin)
plugin.register(Context())
for line in sys.stdin.buffer:
    action, name, text = json.loads(line)
    print(json.dumps(ACTIONS[action](name, text)), flush=True)
