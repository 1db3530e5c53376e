// A scripted agent on the protocol's own SDK. It follows the script of
// bridgetest.TestAgent, and keeps its sessions as files in the directory that is
// its first argument. A second argument gives it a trait: a forgetful one cannot load
// them, and a locked one must be authenticated.
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { agent, methods, ndJsonStream, PROTOCOL_VERSION, RequestError, type RequestPermissionResponse } from "@agentclientprotocol/sdk";

const [home, trait] = process.argv.slice(2);
const file = (sessionId: string) => join(home, sessionId);
const message = (sessionId: string, text: string) => ({
  sessionId,
  update: { sessionUpdate: "agent_message_chunk" as const, content: { type: "text" as const, text } },
});
let cwd = "";
let locked = trait === "locked";

agent({ name: "scripted" })
  .onRequest(methods.agent.initialize, () => ({
    protocolVersion: PROTOCOL_VERSION,
    agentCapabilities: { loadSession: trait !== "forgetful" },
    authMethods: [{ id: "key", name: "A key" }],
  }))
  .onRequest(methods.agent.authenticate, () => {
    locked = false;
    return {};
  })
  .onRequest(methods.agent.session.new, ({ params }) => {
    if (locked) throw RequestError.authRequired();
    const sessionId = randomUUID();
    cwd = params.cwd;
    writeFileSync(file(sessionId), "");
    return { sessionId };
  })
  .onRequest(methods.agent.session.load, async ({ params, client }) => {
    if (!existsSync(file(params.sessionId))) throw RequestError.resourceNotFound(params.sessionId);
    await client.notify(methods.client.session.update, message(params.sessionId, "replayed history"));
    return {};
  })
  .onNotification(methods.agent.session.cancel, () => writeFileSync(join(home, "cancelled"), ""))
  .onRequest(methods.agent.session.prompt, async ({ params: { sessionId, prompt }, client }) => {
    const task = prompt[0].type === "text" ? prompt[0].text : "";
    const say = (text: string) => client.notify(methods.client.session.update, message(sessionId, text));
    if (task.startsWith("remember ")) {
      writeFileSync(file(sessionId), task.slice("remember ".length));
      await say("noted");
    } else if (task === "recall") {
      await say("I recall: ");
      await say(readFileSync(file(sessionId), "utf8") + ".");
    } else if (task === "where") {
      await say(`${cwd} ${process.env.PROBE}`);
    } else if (task === "fail") {
      throw new RequestError(-32603, "the model is down");
    } else if (task === "crash") {
      console.error("out of memory");
      process.exit(1);
    } else if (task === "refuse") {
      return { stopReason: "refusal" as const };
    } else if (task === "hang") {
      await say("partial");
      await new Promise(() => setInterval(() => {}, 1000));
    } else if (task === "mute") {
      return { stopReason: "end_turn" as const };
    } else if (task === "flood") {
      await Promise.all(Array.from({ length: 3000 }, () => say(".")));
    } else if (task.startsWith("offer ")) {
      await client.notify(methods.client.session.update, { sessionId, update: { sessionUpdate: "tool_call", toolCallId: "1", title: "Edit main.go", kind: "edit" } });
      const kind = task.slice("offer ".length) as "allow_once" | "allow_always";
      const { outcome } = await client.request<RequestPermissionResponse>(methods.client.session.requestPermission, {
        sessionId,
        toolCall: { toolCallId: "1" },
        options: [{ kind, name: kind, optionId: kind }],
      });
      await say(outcome.outcome);
    } else if (task === "edit") {
      const { outcome } = await client.request<RequestPermissionResponse>(methods.client.session.requestPermission, {
        sessionId,
        toolCall: { toolCallId: "1", title: "Edit main.go", kind: "edit", locations: [{ path: "/p/main.go" }] },
        options: (["allow_always", "allow_once", "reject_always", "reject_once"] as const).map((kind) => ({ kind, name: kind, optionId: kind })),
      });
      await say(outcome.outcome === "selected" ? outcome.optionId : outcome.outcome);
    } else {
      await say(task.startsWith("/") ? "unknown command" : task);
    }
    return { stopReason: "end_turn" as const, usage: { inputTokens: 100, outputTokens: 20, totalTokens: 120 } };
  })
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as ReadableStream<Uint8Array>));
