// Package longhaul lets an AI agent carry work over days: phased tasks in git,
// checks that must really pass, and gates that only a person opens.
//
// It is a library to embed in an agent framework. It has no server, no daemon
// and no model of its own. This package holds only the map.
//
// To begin, call [github.com/longhaul/longhaul/adapters/local.Open] and
// give its tools to your model.
//
// The domain packages are pure. They declare ports, do no I/O and import only
// the standard library:
//
//   - task: steps, proofs, gates, and the service that runs them
//   - methodology: ways of working, such as test-driven development
//   - rules: standing instructions for the agent
//   - inject: the task's context, for about one line a turn
//   - orchestrate: subtasks in worktrees, reviews, and a driver for whole tasks
//   - bridge: calls to other agents, and a monitor for those that stall
//   - workflow: a project's TODO.md and ROADMAP.md
//
// The packages under adapters implement the ports, on files, PostgreSQL, git
// and other agents' programs. Package adapters/plugin offers the whole to a
// model as tools. Packages task/tasktest and bridge/bridgetest have fakes for
// your unit tests, and conformance suites for your own adapters.
package longhaul
