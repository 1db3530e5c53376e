// Package spec says what a task is to do: its phases, steps, gates and checks, and the policy of its repository.
// It validates those, and tells whether a change to them asks less of the work.
//
// Package task has aliases for [Phase], [Step], [Gate], [Verification] and [Policy], so most hosts need not import this one.
package spec
