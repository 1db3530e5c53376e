// Package guides runs the commands of the manual's guides, and compares what they print.
package guides
