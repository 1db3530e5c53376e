// Asks longhaul about each shell command, so that the model does not decide for the user. Written by longhaul install.
import { spawnSync } from "node:child_process";

const [program, ...args] = COMMAND;

export const Longhaul = async () => ({
  "tool.execute.before": async (call, { args: tool_input }) => {
    if (call.tool !== "bash") return;
    const input = JSON.stringify({ hook_event_name: "PreToolUse", tool_name: call.tool, tool_input });
    const answer = spawnSync(program, args, { input, encoding: "utf8", timeout: 10000 }).stdout;
    if (answer) throw new Error(JSON.parse(answer).hookSpecificOutput.permissionDecisionReason);
  },
});
