// Package e2e tests Longhaul the way that people and models use it: through
// the reference host, on real files, git, shells and processes.
package e2e
