// Package store defines [Store], the port that keeps a pool of tasks. Start there to write a store.
//
// A store keeps opaque documents, so it never has to follow their format. The other interfaces here are optional: each
// makes something faster, or adds a feature that is refused by name without it.
package store
