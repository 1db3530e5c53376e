// Package browser drives the board in a real Chromium. It is a module of its own, for its dependencies.
package browser
