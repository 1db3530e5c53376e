// Package backstage admits package orchestrate to calls of package task that
// are no part of the API.
package backstage

// A Pass cannot be made outside this module.
type Pass struct{ _ struct{} }
