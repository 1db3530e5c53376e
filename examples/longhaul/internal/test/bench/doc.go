// Package bench measures the library's hot paths, each beside its floor in the
// same run. docs/performance.md has the figures.
package bench
