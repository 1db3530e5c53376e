// Package heavy holds the tests that need large dependencies: a tokenizer, and a
// checker of linearizability. It is a module of its own, which keeps those out
// of the version graph of everyone who imports Longhaul.
package heavy
