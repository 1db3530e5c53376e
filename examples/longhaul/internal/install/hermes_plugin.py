"""Forwards Hermes's tools, hooks and commands to longhaul. Written by longhaul install."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

CONFIG = json.loads(Path(__file__).with_name("longhaul.json").read_text(encoding="utf-8"))
WATCHED_TOOLS = {"write_file", "patch", "todo"}
NEWS_AFTER = {"sag_task_create", "sag_task_advance", "sag_task_resume"}
# An answer is prose, so it is not split like a shell's words, and keeps its quotes and dashes.
ANSWER = re.compile(r"answer\s+(\S+)\s+(?!--request\b)(\S.*?)(?:\s--request[ =](question:\d+))?", re.DOTALL)
HELP = """/sagtask status [TASK]
/sagtask approve TASK GATE [--decision D] [--comment TEXT]
  GATE is the id that status shows, such as ship or doubt:1
/sagtask answer TASK TEXT [--request question:N]
  TEXT is your answer, without quotes, or the number of a choice
/sagtask update | version | help
/workflow"""


def project():
    """Under the gateway, the process's own directory is not the project."""
    directory = os.path.expanduser(os.environ.get("TERMINAL_CWD", ""))
    return os.path.abspath(directory) if os.path.isdir(directory) else os.getcwd()


def interrupted():
    try:
        from tools.interrupt import is_interrupted
    except ImportError:
        return False
    return is_interrupted()


def run(command, stdin, timeout):
    """Waits in short turns, so that Ctrl-C ends the command and with it any check."""
    pipe, began = subprocess.PIPE, time.monotonic()
    # The input is a file, because communicate stops writing to a pipe at its first timeout.
    with tempfile.TemporaryFile() as source:
        source.write(stdin.encode("utf-8", "replace"))
        source.seek(0)
        child = subprocess.Popen(command, stdin=source, stdout=pipe, stderr=pipe, cwd=project(), encoding="utf-8", errors="replace")
    with child:
        try:
            while not interrupted():
                try:
                    return child.communicate(timeout=0.2)
                except subprocess.TimeoutExpired:
                    if timeout and time.monotonic() - began > timeout:
                        raise subprocess.TimeoutExpired(command, timeout) from None
            return "", "the user interrupted it"
        finally:
            child.terminate()


def register(ctx):
    profile = getattr(ctx, "profile_name", None) or "default"

    def longhaul(args, stdin="", timeout=None):
        """Returns standard output, and what went wrong if anything did."""
        command = [CONFIG["bin"], "--root", CONFIG["root"], "--profile", profile, *CONFIG.get("flags", []), *args]
        try:
            out, errors = run(command, stdin, timeout)
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            return "", f"longhaul could not be run: {error}"
        return out.strip(), errors.strip()

    def tool(name):
        def handler(args, **_):
            out, error = longhaul(["call", "--max-result=24000", "--decide-by=slash", name, "-"], json.dumps(args or {}, default=str))
            if name in NEWS_AFTER and out.startswith('{"ok":true'):
                # pre_llm_call runs only once in a turn.
                block, _ = longhaul(["context", "--session=hermes", "--transient"], timeout=10)
                return json.dumps({**json.loads(out), "task_context": block}, ensure_ascii=False)
            return out or json.dumps({"ok": False, "code": "failed", "error": error})

        return handler

    def hook(event, session_id, **fields):
        payload = {"hook_event_name": event, "session_id": session_id, "cwd": project(), **fields}
        out, _ = longhaul(["hook", "hermes"], json.dumps(payload, default=str), timeout=10)
        return json.loads(out) if out else None

    def pre_llm_call(session_id="", user_message="", conversation_history=None, parent_session_id="", **_):
        if session_id and parent_session_id == session_id:
            return None  # a review in the background, which would use up the next turn's news
        sent = [{"api_content": m.get("api_content")} for m in conversation_history or [] if isinstance(m, dict)]
        return hook("pre_llm_call", session_id, extra={"user_message": user_message, "conversation_history": sent})

    def pre_tool_call(session_id="", tool_name="", args=None, **_):
        if tool_name == "terminal":
            return hook("pre_tool_call", session_id, tool_name=tool_name, tool_input=args)

    def post_tool_call(session_id="", tool_name="", args=None, status="ok", **_):
        if tool_name in WATCHED_TOOLS:
            hook("post_tool_call", session_id, tool_name=tool_name, tool_input=args, extra={"status": status})

    def say(args):
        return "\n".join(filter(None, longhaul(args)))

    def sagtask(raw=""):
        answer = ANSWER.fullmatch((raw or "").strip())
        if answer:
            task, text, request = answer.groups("")
            return say(["answer", "--via=hermes slash command", f"--request={request}", "--", task, text])
        try:
            words = shlex.split(raw or "")
        except ValueError as error:
            return f"{error}\n{HELP}"
        if not words or words[0] not in ("status", "approve", "update", "version"):
            return HELP
        if words[0] == "approve":
            if len(words) < 3:
                return HELP
            words[1:1] = ["--via", "hermes slash command"]
        return say(words)

    for schema in CONFIG["tools"]:
        ctx.register_tool(name=schema["name"], toolset="longhaul", schema=schema, handler=tool(schema["name"]), description=schema["description"])
    ctx.register_hook("pre_llm_call", pre_llm_call)
    ctx.register_hook("pre_tool_call", pre_tool_call)
    ctx.register_hook("post_tool_call", post_tool_call)
    ctx.register_command("sagtask", sagtask, description="Show, decide or answer a Longhaul task", args_hint="status|approve|answer|update|version|help")
    ctx.register_command("workflow", lambda raw="": say(["workflow"]), description="Show the project's trackers, docs and tests")
