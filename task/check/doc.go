// Package check defines [Runner], the port that runs a task's commands. Start there to write a runner.
//
// It also has the outcome of a run: a [Result] for each command, and the [Proof] that ties those results
// to the content on which the commands ran.
package check
