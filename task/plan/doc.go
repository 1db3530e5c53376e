// Package plan holds the subtasks of one step. Start with [Plan], which says which subtasks are ready to be worked on.
// [Admit] validates new subtasks, and a [Claim] records who is working on one.
//
// A host changes a plan through task.Service, and uses this package only to read it.
package plan
