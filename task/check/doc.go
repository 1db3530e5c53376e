// Package check has the port that runs a task's commands, [Runner], and what comes of a run: a [Result] for
// each command, and the [Proof] that ties those to the content on which they ran.
package check
