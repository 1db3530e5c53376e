// Package nocase tests Longhaul on a file system that ignores letter case and the encoding of accents, as a Mac's does.
//
// The tests mount one with FUSE, on Linux. This is a module of its own so that the library does not depend on go-fuse.
package nocase
