// Package bridge lets one agent call another, and tells a person when one stalls.
//
// A [Bridge] sends tasks to an [AgentCaller], each in a fresh session or in a
// named one that keeps its context. It queues them, limits their time and
// bounds their output. The adapters hermes, acp and command are AgentCallers,
// and package bridgetest has a fake.
//
// A [Monitor] watches the [Activity] of agents' sessions, and sends a [Notice]
// when one stops moving in the middle of its work. The adapters sessionwatch
// and webhook are its two ends.
//
// The package does no I/O of its own, and needs no other part of Longhaul.
package bridge
