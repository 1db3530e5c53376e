// Package longhaul lets an AI agent carry work over days: phased tasks in git,
// checks that must really pass, and gates that only a person opens.
//
// It is a library to embed in an agent framework. It has no server, no daemon and no model of its own.
// This package has no code, only this guide to the others.
//
// To begin, call [github.com/longhaul/longhaul/adapters/local.Open] and give its tools to your model.
// For a task that lands on a branch of your repository, see Create and Land of task.Service. To have
// agents work through a backlog unattended, make an agent with adapters/codingagent or adapters/command.
// Then wrap it with bridge.New, orchestrate.NewDriver and orchestrate.NewWorker, in that order.
//
// The domain packages are pure. They declare ports, do no I/O, and import only the standard library and golang.org/x/text:
//
//   - task: steps, proofs, gates, and the service that runs them
//   - task/spec, task/check, task/repo, task/store, task/plan: a task's definition and the ports, for authors of adapters
//   - task/evidence: the record in each commit, and its audit from a clone
//   - methodology: ways of working, such as test-driven development
//   - rules: standing instructions for the agent
//   - inject: the task's context, for about one line a turn
//   - orchestrate: subtasks in worktrees, reviews, a driver for whole tasks, and a worker for a backlog
//   - bridge: calls to other agents, and a monitor for those that stall
//   - workflow: a project's TODO.md and ROADMAP.md
//
// The packages under adapters implement the ports on files, PostgreSQL, git and other agents' programs.
// Package adapters/plugin offers Longhaul to a model as tools, and adapters/board offers it to a person as
// web pages. Packages adapters/sandbox and adapters/signatures protect against an agent that tries to
// cheat. The packages whose names end in "test" have fakes for your unit tests, and conformance suites for
// your own adapters.
package longhaul
