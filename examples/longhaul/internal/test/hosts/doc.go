// Package hosts tests Longhaul inside real coding agents, against a scripted model.
//
// HOSTS_DIR names the copies that .ci/hosts/install made; without it the tests are
// skipped. Each copy runs by its full path, with an environment that is built from
// nothing, a temporary home and a dummy key, in a network namespace that has only loopback.
package hosts
