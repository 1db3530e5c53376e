// An MCP client on the official SDK, which a test steers: one JSON order on each
// line of stdin, and one JSON event on each line of stdout.
//
// Usage: client.js asks|mute SERVER [ARG...]
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema, type CallToolRequest, type ElicitResult } from "@modelcontextprotocol/sdk/types.js";

type Order =
  | { op: "list" }
  | { op: "read"; uri: string }
  | { op: "call"; params: CallToolRequest["params"] }
  | { op: "answer"; params: ElicitResult }
  | { op: "cancel" };

const emit = (event: object) => console.log(JSON.stringify(event));
const [mode, command, ...args] = process.argv.slice(2);

const client = new Client({ name: "test", version: "1" }, { capabilities: mode === "asks" ? { elicitation: { form: {} } } : {} });
let answer: (result: ElicitResult) => void;
if (mode === "asks") {
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    emit({ question: params.message });
    return new Promise<ElicitResult>((resolve) => (answer = resolve));
  });
}
await client.connect(new StdioClientTransport({ command, args, env: process.env as Record<string, string> }));
emit({ instructions: client.getInstructions() });

let running: AbortController;
async function obey(order: Order) {
  switch (order.op) {
    case "list":
      return emit({ ...(await client.listTools()), ...(await client.listResources()) });
    case "read":
      return emit(await client.readResource({ uri: order.uri }));
    case "call":
      running = new AbortController();
      return emit(await client.callTool(order.params, undefined, { signal: running.signal, onprogress: emit }));
    case "answer":
      return answer(order.params);
    case "cancel":
      return running.abort("cancelled by the user");
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  obey(JSON.parse(line)).catch((error) => emit({ error: String(error) }));
}
await client.close();
