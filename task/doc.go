// Package task carries a piece of work through phases, steps and approvals.
//
// A [Task] is a list of steps, each of which ends in one git commit. A
// [Service] loads a task, decides, acts and saves; it is the only way to
// change one. To get a Service on a local directory in one call, use package
// adapters/local. To test code that uses one, use package tasktest.
//
// # Proofs
//
// [Service.Verify] runs the step's commands and records a [Proof]: their
// results, and a fingerprint of the files that they ran on. [Service.Advance]
// commits exactly those files, and only while the fingerprint and the commands
// are unchanged. Otherwise it refuses with every [Blocker] at once.
//
// A later step can break what an earlier one proved. So a task has a
// [Task.Verification] of its own, and a repository can have a [Policy]; the
// commands of both must pass on the final content.
//
// # Decisions
//
// A [Gate], a change to a protected file, and an amendment that asks less of
// the work each become a [Request] for a person. [Service.Decide],
// [Service.Waive], [Service.Cancel] and [Service.TakeOver] are that person's
// calls. The host must keep them out of the model's reach.
//
// # Callers and readers
//
// A call with no task id means its [Caller]'s active task; [Service.For] serves
// another user, session or project. [Service.Reader] is for whoever only
// watches, and [Service.Coordinator] for authors of an orchestrator.
//
// # Ports
//
// The package does no I/O of its own. A [Store] keeps tasks, a [Workspace]
// holds their repositories, and a [Runner] runs their checks; a [Remote] and a
// [Clock] are optional. All rules live here, so an adapter only stores, or only
// runs. No goroutine outlives the call that starts it.
//
// # Several machines
//
// Services that share a store but not a disk each set [Options.Machine]. A
// task's work then has one holder, and moves through a [Carrier].
//
// # Errors
//
// Every error is an [*Error], whose message gives the cause and the way
// forward in words that suit a model as well as a person. Test its [Code] with
// [errors.Is]:
//
//	if errors.Is(err, task.ErrBlocked) { ... }
package task
